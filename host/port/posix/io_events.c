#include "port/events.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

bool events_wait(uv_loop_t *uv, double ms) {
    struct pollfd events = {.fd = uv_backend_fd(uv), .events = POLLIN};
    ms = fmin(ms, INT32_MAX);
#ifdef __linux__
    struct timespec span = {(time_t)(ms / 1000), (long)(fmod(ms, 1000) * 1e6)};
    return ppoll(&events, 1, ms < 0 ? NULL : &span, NULL) != 0;
#else
    return poll(&events, 1, ms < 0 ? -1 : (int)ceil(ms)) != 0;
#endif
}

int thread_start_deaf(uv_thread_t *thread, void (*run)(void *data), void *data) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = uv_thread_create(thread, run, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

struct ExitHook {
    void (*run)(void *data);
    void *_Atomic data; // NULL once it is removed
    pthread_t thread;
    pid_t process; // the child of a fork has none of our threads and children
};

// atexit with an argument, from the C++ ABI, which every C library here has.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __cxa_atexit(void (*run)(void *), void *data, void *module);
extern void *__dso_handle __attribute__((visibility("hidden")));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void run_hook(void *argument) {
    ExitHook *hook = argument;
    void *data = hook->data;
    bool is_ours = pthread_equal(hook->thread, pthread_self()) && hook->process == getpid();
    if (data && is_ours) hook->run(data);
    if (!data || is_ours) free(hook);
}

ExitHook *exit_hook_add(void (*run)(void *data), void *data) {
    ExitHook *hook = malloc(sizeof *hook);
    if (!hook) return NULL;
    *hook = (ExitHook){run, data, pthread_self(), getpid()};
    if (__cxa_atexit(run_hook, hook, &__dso_handle) == 0) return hook;
    free(hook);
    return NULL;
}

void exit_hook_remove(ExitHook *hook) {
    if (hook) hook->data = NULL;
}
