// A thread that wakes a host which sleeps in a loop of its own, when libuv has work.
#ifndef IO_LOOKOUT_H
#define IO_LOOKOUT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

// Starts as zeros, with no thread.
typedef struct Lookout {
    uv_async_t *wakeup; // set while the thread runs
    uv_thread_t thread;
    uv_sem_t orders;
    atomic_bool armed, stopped;
    void (*on_wake)(void *user);
    void *user;
} Lookout;

// Has `on_wake` called once, when the loop of `wakeup` has work. The arguments must not vary.
bool lookout_arm(Lookout *lookout, uv_async_t *wakeup, void (*on_wake)(void *user), void *user);

// Waits for the thread, if there is one.
void lookout_stop(Lookout *lookout);

#endif
