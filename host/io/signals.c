#include "io/signals.h"

#include "port/signals.h"

#include <string.h>

int signal_number(const char *name) {
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        if (signal_name(number) && strcmp(signal_name(number), name) == 0) return number;
    }
    return 0;
}

typedef struct SignalWatch {
    uv_signal_t *handle;
    Backend *io;
    struct SignalWatch *next;
    lh_id hold; // keeps nothing alive, but has the loop poll
} SignalWatch;

static void deliver(lua_State *L, void *name) {
    lua_pushstring(L, name);
    lh_dispatch(lh_get(L), L, 0, name, 1);
}

static void on_signal(uv_signal_t *handle, int number) {
    const SignalWatch *watch = handle->data;
    lh_queue_as(watch->io->loop, watch->hold, LH_POLL,
                (lh_callback){deliver, NULL, (void *)signal_name(number)});
}

static SignalWatch **find(Backend *io, int number) {
    SignalWatch **link = &io->signals;
    while (*link && (*link)->handle->signum != number) link = &(*link)->next;
    return link;
}

static void release(void *data) {
    SignalWatch *watch = data;
    *find(watch->io, watch->handle->signum) = watch->next;
    signal_release(watch->handle);
    free(watch);
}

bool signals_watch(Backend *io, const char *name, bool wanted) {
    int number = signal_number(name);
    SignalWatch **link = find(io, number), *watch = *link;
    if (watch && !wanted) lh_clear(io->loop, watch->hold);
    if (watch || !wanted || number == 0) return number != 0;

    watch = calloc(1, sizeof *watch);
    if (!watch || !(watch->handle = signal_catch(&io->uv, number, on_signal))) {
        free(watch);
        return false;
    }
    watch->handle->data = *link = watch;
    watch->io = io;
    lh_id hold = lh_hold(io->loop, signal_name(number), (lh_callback){NULL, release, watch});
    if (hold) watch->hold = hold;
    return lh_set_ref(io->loop, hold, false);
}
