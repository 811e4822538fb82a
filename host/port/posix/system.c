#include "port/system.h"

#include <pthread.h>
#include <time.h>

#define MICROSECONDS 1000000

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

int64_t system_time(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t system_thread_time(void) {
#ifdef __EMSCRIPTEN__
    return system_time(); // JavaScript has no such clock
#else
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
#endif
}

uintptr_t system_thread_id(void) { return (uintptr_t)pthread_self(); }
bool system_pause_thread(uintptr_t id) { return id == system_thread_id(); }
void system_resume_thread(uintptr_t id) { (void)id; }

void system_sleep(int64_t span) {
    if (span > LONGEST_SLEEP) span = LONGEST_SLEEP;
    struct timespec length = {.tv_sec = span / MICROSECONDS, .tv_nsec = span % MICROSECONDS * 1000};
    nanosleep(&length, NULL);
}
