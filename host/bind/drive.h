// Runs what the schedule says is next. Every step, run and scenario goes through here.
#ifndef BIND_DRIVE_H
#define BIND_DRIVE_H

#include "bind/tracer.h"

typedef struct Limits {
    int64_t jobs;
    Time span;      // of real time, or NEVER
    bool sleeps;    // else it returns where it would
    bool gives_up;  // it returns instead of sleeping for ever with nothing outside to wait for
    bool exits;     // it calls the "beforeExit" handlers
    bool endless;   // work that keeps no loop alive runs too
    Time *patience; // if not NULL, the real time that it may still sleep
} Limits;

typedef struct Drive {
    Runtime *rt;
    Loop *loop;
    Limits limits; // `jobs` counts down
    int64_t fuel;  // jobs that may run before the limits are looked at again
    Time ends_at;  // 0 until the first job
    int grace;     // jobs that an interrupt has let start, in search of a line to show
    TaskRef scout; // for prefetch_timers
    bool is_outermost, times_jobs;
    lh_status status;

    // The job that is running.
    Scope *scope;
    TaskRef task;
    Time rearm_from; // for an interval, or NEVER
    bool is_noted;
    Note note;
} Drive;

// Cannot raise; L needs LUA_MINSTACK free slots. LH_ERROR means that the loop has a failure.
lh_status drive(Runtime *rt, lua_State *L, Loop *loop, Limits limits);

// For a microtask that is about to queue another. If that would be the very next job, pays for it,
// and the caller may run it at once.
ALWAYS_INLINE bool drive_claim_microtask(Runtime *rt, Drive *drive) {
    const Schedule *schedule = &drive->loop->schedule;
    if (drive->fuel <= 0 || needs_attention(rt) || jobs_count(&schedule->rings[QUEUE_MICROTASKS]) ||
        schedule->draining != QUEUE_MICROTASKS) // as after a main script has called run
        return false;
    drive->fuel--;
    return true;
}

// wait.c: the first half of poll. False if the drive ends here.
bool drive_wait(Runtime *rt, lua_State *L, Drive *drive);

// Brackets a call from the host into scripts: the watchdog applies, and an abort ends here.
void entry_begin(Runtime *rt);
void entry_end(Runtime *rt, lua_State *L);

#endif
