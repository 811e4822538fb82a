// Lets one thread end the sleep of another. Times are microseconds.
#ifndef PORT_BELL_H
#define PORT_BELL_H

#include <stdbool.h>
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

// A bell for a loop that sleeps in poll or select: `reader` is readable from a ring until a drain.
// It starts as zeros. Windows has no descriptor that every such loop can wait on.
typedef struct BellPipe {
    bool is_open;
    int reader, writer;
} BellPipe;

#ifdef _WIN32
#define HAS_BELL_PIPE false
#else
#define HAS_BELL_PIPE true
#endif

// False sets errno. The other three do nothing to a pipe that is not open.
bool bell_pipe_open(BellPipe *bell);
void bell_pipe_close(BellPipe *bell);
void bell_pipe_ring(const BellPipe *bell);
void bell_pipe_drain(const BellPipe *bell);

#endif
