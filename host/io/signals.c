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

typedef struct signal_watch {
    uv_signal_t handle;
    backend *io;
    struct signal_watch *next;
    int number;
    lh_id hold; // keeps nothing alive, but has the loop poll
    bool restores;
    struct sigaction before;
} signal_watch;

static void deliver(lua_State *L, void *name) {
    lua_pushstring(L, name);
    lh_dispatch(lh_get(L), L, 0, name, 1);
}

static void on_signal(uv_signal_t *handle, int number) {
    const signal_watch *w = (signal_watch *)handle;
    lh_queue_as(w->io->loop, w->hold, LH_POLL, (lh_callback){deliver, NULL, (void *)names[number]});
}

static signal_watch **find(backend *io, int number) {
    signal_watch **link = &io->signals;
    while (*link && (*link)->number != number) link = &(*link)->next;
    return link;
}

static void release(void *data) {
    signal_watch *w = data;
    *find(w->io, w->number) = w->next;
    handle_close(&w->handle);
    // libuv leaves the default action behind, unless another of its handles has the signal.
    struct sigaction now;
    sigaction(w->number, NULL, &now);
    if (w->restores && now.sa_handler == SIG_DFL) sigaction(w->number, &w->before, NULL);
}

bool signals_watch(backend *io, const char *name, bool wanted) {
    int number = signal_number(name);
    // To return from a fault would only repeat it.
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
    if (number == 0 || is_fault) return false;
    signal_watch **link = find(io, number), *w = *link;
    if (w && !wanted) lh_clear(io->loop, w->hold);
    if (w || !wanted) return true;

    w = calloc(1, sizeof *w);
    if (!w || uv_signal_init(&io->uv, &w->handle) != 0) {
        free(w);
        return false;
    }
    *link = w;
    w->io = io;
    w->number = number;
    sigaction(number, NULL, &w->before);
    if (uv_signal_start(&w->handle, on_signal, number) != 0) {
        release(w);
        return false;
    }
    struct sigaction now;
    sigaction(number, NULL, &now);
    w->restores = now.sa_handler != w->before.sa_handler;

    lh_id hold = lh_hold(io->loop, names[number], (lh_callback){NULL, release, w});
    if (hold) w->hold = hold;
    return lh_set_ref(io->loop, hold, false);
}
