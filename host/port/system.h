// All that the loop asks of the operating system. Times are microseconds.
#ifndef PORT_SYSTEM_H
#define PORT_SYSTEM_H

#include "port/bell.h"

#include <stdbool.h>
#include <stdint.h>

// No one sleep is longer than a day, so that its end fits every system's types.
#define LONGEST_SLEEP ((int64_t)86400 * 1000000)
// How long to sleep where nothing can end the sleep.
#define SHORT_SLEEP 1000

// A monotonic clock.
int64_t system_time(void);

// The processor time that this thread has used.
int64_t system_thread_time(void);

// Differs between any two threads that are alive. Safe in a signal handler.
uintptr_t system_thread_id(void);

// True if the thread `id` runs none of its own code until system_resume_thread: because it is this
// thread, or on Windows, which has no signals, because it is now suspended. Until then, do only
// what a signal handler may.
bool system_pause_thread(uintptr_t id);
void system_resume_thread(uintptr_t id);

// May end early.
void system_sleep(int64_t span);

#endif
