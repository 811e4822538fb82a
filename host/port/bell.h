// Lets one thread end the sleep of another. Times are microseconds.
#ifndef PORT_BELL_H
#define PORT_BELL_H

#include <stdint.h>

#if defined(_WIN32)
typedef struct Bell {
    void *event;
} Bell;
#elif defined(__APPLE__)
#include <stdatomic.h>
typedef struct Bell {
    unsigned semaphore;
    atomic_bool has_rung;
} Bell;
#else
#include <semaphore.h>
typedef struct Bell {
    sem_t rings;
} Bell;
#endif

void bell_init(Bell *bell);
void bell_destroy(Bell *bell);

// Ends the sleep, or the next one. Safe in a signal handler.
void bell_ring(Bell *bell);

// Sleeps until a ring, a signal or the end of `span`, which INT64_MAX makes endless.
void bell_wait(Bell *bell, int64_t span);

#endif
