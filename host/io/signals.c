// Signals, as events of loophost.on.
#include "io/job.h"

#include <string.h>

#define NAMED(signal) [signal] = #signal

static const char names[NSIG][12] = {
    NAMED(SIGHUP),  NAMED(SIGINT),    NAMED(SIGQUIT), NAMED(SIGILL),   NAMED(SIGTRAP),
    NAMED(SIGABRT), NAMED(SIGBUS),    NAMED(SIGFPE),  NAMED(SIGKILL),  NAMED(SIGUSR1),
    NAMED(SIGSEGV), NAMED(SIGUSR2),   NAMED(SIGPIPE), NAMED(SIGALRM),  NAMED(SIGTERM),
    NAMED(SIGCHLD), NAMED(SIGCONT),   NAMED(SIGSTOP), NAMED(SIGTSTP),  NAMED(SIGTTIN),
    NAMED(SIGTTOU), NAMED(SIGURG),    NAMED(SIGXCPU), NAMED(SIGXFSZ),  NAMED(SIGPROF),
    NAMED(SIGIO),   NAMED(SIGVTALRM), NAMED(SIGSYS),  NAMED(SIGWINCH),
};

int signal_number(const char *name) {
    for (int number = 1; number < NSIG; number++) {
        if (name[0] && strcmp(names[number], name) == 0) return number;
    }
    return 0;
}

const char *signal_name(int number) { return names[number][0] ? names[number] : NULL; }

typedef struct SignalWatch {
    uv_signal_t handle;
    Backend *io;
    struct SignalWatch *next;
    int number;
    lh_id hold; // keeps nothing alive, but has the loop poll
    bool restores;
    struct sigaction before;
} SignalWatch;

static void deliver(lua_State *L, void *name) {
    lua_pushstring(L, name);
    lh_dispatch(lh_get(L), L, 0, name, 1);
}

static void on_signal(uv_signal_t *handle, int number) {
    const SignalWatch *watch = (SignalWatch *)handle;
    lh_queue_as(watch->io->loop, watch->hold, LH_POLL,
                (lh_callback){deliver, NULL, (void *)names[number]});
}

static SignalWatch **find(Backend *io, int number) {
    SignalWatch **link = &io->signals;
    while (*link && (*link)->number != number) link = &(*link)->next;
    return link;
}

static void release(void *data) {
    SignalWatch *watch = data;
    *find(watch->io, watch->number) = watch->next;
    handle_close(&watch->handle);
    // libuv leaves the default action behind, unless another of its handles has the signal.
    struct sigaction now;
    sigaction(watch->number, NULL, &now);
    if (watch->restores && now.sa_handler == SIG_DFL)
        sigaction(watch->number, &watch->before, NULL);
}

bool signals_watch(Backend *io, const char *name, bool wanted) {
    int number = signal_number(name);
    // To return from a fault would only repeat it.
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
    if (number == 0 || is_fault) return false;
    SignalWatch **link = find(io, number), *watch = *link;
    if (watch && !wanted) lh_clear(io->loop, watch->hold);
    if (watch || !wanted) return true;

    watch = calloc(1, sizeof *watch);
    if (!watch || uv_signal_init(&io->uv, &watch->handle) != 0) {
        free(watch);
        return false;
    }
    *link = watch;
    watch->io = io;
    watch->number = number;
    sigaction(number, NULL, &watch->before);
    if (uv_signal_start(&watch->handle, on_signal, number) != 0) {
        release(watch);
        return false;
    }
    struct sigaction now;
    sigaction(number, NULL, &now);
    watch->restores = now.sa_handler != watch->before.sa_handler;

    lh_id hold = lh_hold(io->loop, names[number], (lh_callback){NULL, release, watch});
    if (hold) watch->hold = hold;
    return lh_set_ref(io->loop, hold, false);
}
