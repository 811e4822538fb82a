#include "cli/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

// Programs such as timeout(1) signal both the child and its group. That is one Ctrl-C, not two.
enum { ECHO_MS = 100 };

static _Atomic(lh_loop *) target;
static atomic_llong first_ms; // 0 until the first Ctrl-C

static void on_sigint(int number) {
    (void)number;
    int saved_errno = errno;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    if (!first_ms) {
        first_ms = ms;
        lh_interrupt(target);
    } else if (ms - first_ms > ECHO_MS) {
        interrupt_die();
    }
    errno = saved_errno;
}

void interrupt_attach(lh_loop *loop) {
    if (loop) target = loop;
    // With no SA_RESTART, a blocked io.read returns to Lua, where the interrupt can reach it.
    struct sigaction action = {.sa_handler = loop ? on_sigint : SIG_DFL};
    sigaction(SIGINT, &action, NULL);
}

void interrupt_rearm(void) { first_ms = 0; }

void interrupt_die(void) {
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
}
