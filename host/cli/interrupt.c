#include "cli/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

// Programs such as timeout(1) signal both the child and its group. That is one Ctrl-C, not two.
enum { ECHO_MS = 100 };

static _Atomic(lh_loop *) target;
static atomic_llong first_ms; // 0 until the first Ctrl-C

// A hook belongs to one coroutine, and the library knows only its own. The command is linked with
// --wrap=lua_resume, so that it learns which one is running, at no cost to the code inside.
static _Thread_local lua_State *volatile running;

static void pass_on_hook(lua_State *from, lua_State *to) {
    if (to && lua_gethookcount(from) == 1)
        lua_sethook(to, lua_gethook(from), lua_gethookmask(from), 1);
}

int __real_lua_resume(lua_State *L, lua_State *from, int count, int *results);

int __wrap_lua_resume(lua_State *L, lua_State *from, int count, int *results) {
    lua_State *outer = running;
    running = L;
    int status = __real_lua_resume(L, from, count, results);
    running = outer;
    if (status > LUA_YIELD && first_ms) pass_on_hook(L, outer);
    return status;
}

static void on_sigint(int number) {
    (void)number;
    int saved_errno = errno;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long long ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    if (!first_ms) {
        first_ms = ms;
        lh_interrupt(target);
        pass_on_hook(lh_state(target), running);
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
