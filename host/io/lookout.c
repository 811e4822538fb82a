#include "io/lookout.h"

#include "port/events.h"

static void keep_watch(void *data) {
    Lookout *lookout = data;
    for (;;) {
        uv_sem_wait(&lookout->orders);
        while (!lookout->stopped && !events_wait(lookout->wakeup->loop, -1)) {
        }
        if (lookout->stopped) return;
        lookout->armed = false;
        lookout->on_wake(lookout->user);
    }
}

bool lookout_arm(Lookout *lookout, uv_async_t *wakeup, void (*on_wake)(void *user), void *user) {
    if (!lookout->wakeup) {
        *lookout = (Lookout){.on_wake = on_wake, .user = user};
        if (uv_sem_init(&lookout->orders, 0) != 0) return false;
        if (thread_start_deaf(&lookout->thread, keep_watch, lookout) != 0) {
            uv_sem_destroy(&lookout->orders);
            return false;
        }
        lookout->wakeup = wakeup;
    }
    if (!atomic_exchange(&lookout->armed, true)) uv_sem_post(&lookout->orders);
    return true;
}

void lookout_stop(Lookout *lookout) {
    if (!lookout->wakeup) return;
    lookout->stopped = true;
    uv_sem_post(&lookout->orders);
    uv_async_send(lookout->wakeup);
    uv_thread_join(&lookout->thread);
    uv_sem_destroy(&lookout->orders);
}
