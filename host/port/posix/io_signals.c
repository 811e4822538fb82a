#include "port/signals.h"

#include <stdlib.h>

#define NAMED(signal) [signal] = #signal

static const char names[SIGNAL_LIMIT][12] = {
    NAMED(SIGHUP),  NAMED(SIGINT),    NAMED(SIGQUIT), NAMED(SIGILL),   NAMED(SIGTRAP),
    NAMED(SIGABRT), NAMED(SIGBUS),    NAMED(SIGFPE),  NAMED(SIGKILL),  NAMED(SIGUSR1),
    NAMED(SIGSEGV), NAMED(SIGUSR2),   NAMED(SIGPIPE), NAMED(SIGALRM),  NAMED(SIGTERM),
    NAMED(SIGCHLD), NAMED(SIGCONT),   NAMED(SIGSTOP), NAMED(SIGTSTP),  NAMED(SIGTTIN),
    NAMED(SIGTTOU), NAMED(SIGURG),    NAMED(SIGXCPU), NAMED(SIGXFSZ),  NAMED(SIGPROF),
    NAMED(SIGIO),   NAMED(SIGVTALRM), NAMED(SIGSYS),  NAMED(SIGWINCH),
};

const char *signal_name(int number) {
    return number < SIGNAL_LIMIT && names[number][0] ? names[number] : NULL;
}

typedef struct Catcher {
    uv_signal_t handle;
    struct sigaction before;
    bool restores, was_blocked;
} Catcher;

// Returns whether it was blocked.
static bool change_mask(int how, int number) {
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(how, &one, &before);
    return sigismember(&before, number);
}

static void free_catcher(uv_handle_t *handle) { free(handle); }

uv_signal_t *signal_catch(uv_loop_t *uv, int number, uv_signal_cb on_signal) {
    // To return from a fault would only repeat it.
    if (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL) return NULL;
    Catcher *catcher = malloc(sizeof *catcher);
    if (!catcher || uv_signal_init(uv, &catcher->handle) != 0) {
        free(catcher);
        return NULL;
    }
    sigaction(number, NULL, &catcher->before);
    if (uv_signal_start(&catcher->handle, on_signal, number) != 0) {
        uv_close((uv_handle_t *)catcher, free_catcher);
        return NULL;
    }
    struct sigaction now;
    sigaction(number, NULL, &now);
    catcher->restores = now.sa_handler != catcher->before.sa_handler;
    catcher->was_blocked = change_mask(SIG_UNBLOCK, number);
    return &catcher->handle;
}

void signal_release(uv_signal_t *handle) {
    const Catcher *catcher = (Catcher *)handle;
    int number = handle->signum;
    if (catcher->was_blocked) change_mask(SIG_BLOCK, number);
    uv_close((uv_handle_t *)handle, free_catcher);
    // The action is now the default, unless another of libuv's handles has the signal.
    struct sigaction now;
    sigaction(number, NULL, &now);
    if (catcher->restores && now.sa_handler == SIG_DFL) sigaction(number, &catcher->before, NULL);
}
