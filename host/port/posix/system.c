#include "port/system.h"

#include <pthread.h>
#include <time.h>

#define MICROSECONDS 1000000
#define LONGEST_WAIT ((int64_t)86400 * MICROSECONDS)

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

static struct timespec to_timespec(int64_t time) {
    return (struct timespec){.tv_sec = time / MICROSECONDS, .tv_nsec = time % MICROSECONDS * 1000};
}

int64_t system_time(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t system_thread_time(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
uintptr_t system_thread_id(void) { return (uintptr_t)pthread_self(); }

void system_sleep(int64_t span) {
    struct timespec length = to_timespec(span);
    nanosleep(&length, NULL);
}

void bell_init(Bell *bell) { sem_init(&bell->rings, 0, 0); }
void bell_destroy(Bell *bell) { sem_destroy(&bell->rings); }

void bell_ring(Bell *bell) {
    // A loop that never sleeps would let the rings pile up.
    int rings = 0;
    sem_getvalue(&bell->rings, &rings);
    if (rings <= 0) sem_post(&bell->rings);
}

void bell_wait(Bell *bell, int64_t span) {
    struct timespec until =
        to_timespec(system_time() + (span < LONGEST_WAIT ? span : LONGEST_WAIT));
    sem_clockwait(&bell->rings, CLOCK_MONOTONIC, &until);
}
