// A thread that wakes a host which sleeps in a loop of its own, when a descriptor is readable.
#ifndef IO_LOOKOUT_H
#define IO_LOOKOUT_H

#include <pthread.h>
#include <stdbool.h>

// Starts as zeros, with no thread.
typedef struct Lookout {
    bool running;
    pthread_t thread;
    int events; // an epoll of the descriptor and of `stop`
    int stop;   // an eventfd
    void (*on_wake)(void *user);
    void *user;
} Lookout;

// Has `on_wake` called once, when `fd` is readable. The arguments must be the same each time.
bool lookout_arm(Lookout *lookout, int fd, void (*on_wake)(void *user), void *user);

// Waits for the thread, if there is one.
void lookout_stop(Lookout *lookout);

#endif
