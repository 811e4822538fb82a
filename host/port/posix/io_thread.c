#include "port/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/eventfd.h>
#endif

#ifdef SIGRTMIN
#define INTERRUPT_SIGNAL (SIGRTMIN + 7)
#else
#define INTERRUPT_SIGNAL SIGURG
#endif

// Only glibc can send a value with a signal to a thread.
static _Thread_local const Interruption *volatile accepted;

static void on_signal(int number) {
    (void)number;
    int saved_errno = errno;
    if (accepted) accepted->run(accepted->data);
    errno = saved_errno;
}

void thread_accept(const Interruption *interruption) {
    accepted = interruption;
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, INTERRUPT_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
}

void thread_interrupt(uv_thread_t *thread, const Interruption *interruption) {
    (void)interruption;
    // A write that it cut short would cost stdio its buffer, which all threads share.
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(INTERRUPT_SIGNAL, &action, NULL);
    pthread_kill(*thread, INTERRUPT_SIGNAL);
}

void thread_abandon(uv_thread_t *thread) {
    static const char landmark = 0;
    Dl_info library;
    if (dladdr(&landmark, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    pthread_detach(*thread);
}

int doorbell_open(Doorbell *bell) {
#ifdef __linux__
    bell->heard = bell->rung = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell->heard < 0 ? -errno : 0;
#else
    uv_file ends[2] = {-1, -1};
    int error = uv_pipe(ends, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);
    *bell = (Doorbell){ends[0], ends[1]};
    return error;
#endif
}

void doorbell_close(const Doorbell *bell) {
    close(bell->heard);
    if (bell->rung != bell->heard) close(bell->rung);
}

// Either fails only if the bell is as it should be already.
void doorbell_ring(const Doorbell *bell) {
    if (write(bell->rung, &(uint64_t){1}, sizeof(uint64_t)) < 0) return;
}

void doorbell_silence(const Doorbell *bell) {
    uint64_t rings[8];
    if (read(bell->heard, rings, sizeof rings) < 0) return;
}
