// All that the loop asks of the operating system. Times are microseconds.
#ifndef PORT_SYSTEM_H
#define PORT_SYSTEM_H

#include <semaphore.h>
#include <stdint.h>

// A monotonic clock.
int64_t system_time(void);

// The processor time that this thread has used.
int64_t system_thread_time(void);

// Differs between any two threads that are alive. Safe in a signal handler.
uintptr_t system_thread_id(void);

// May end early.
void system_sleep(int64_t span);

// Lets one thread end the sleep of another.
typedef struct Bell {
    sem_t rings;
} Bell;

void bell_init(Bell *bell);
void bell_destroy(Bell *bell);

// Ends the sleep, or the next one. Safe in a signal handler.
void bell_ring(Bell *bell);

// Sleeps until a ring, a signal or the end of `span`, which INT64_MAX makes endless.
void bell_wait(Bell *bell, int64_t span);

#endif
