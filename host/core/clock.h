// The loop's time: real, virtual, or moved by the host.
#ifndef CORE_CLOCK_H
#define CORE_CLOCK_H

#include "port/system.h"

#include <stdbool.h>
#include <stdint.h>

typedef int64_t Time; // microseconds: enough for 146,000 years

#define MILLISECOND ((Time)1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX
#define END_OF_TIME (NEVER / 2) // where simulated clocks stop, short of where sums do

typedef enum ClockKind { REAL_CLOCK, VIRTUAL_CLOCK, HOST_CLOCK } ClockKind;

extern const char *const clock_names[HOST_CLOCK + 1]; // as users write them

typedef struct Clock {
    ClockKind kind;
    Time now;           // simulated clocks: the time
    Time ceiling;       // simulated clocks: how far waiting may move the time
    double carry;       // the part of a microsecond by which the ceiling is off
    Time offset;        // real clock: the system's time, less ours
    Time epoch;         // the time that scripts see as 0
    Time waiting_since; // virtual clock: the system's time as a real wait began, or NEVER
} Clock;

// Sums stop short of NEVER, unless a term is NEVER.
static inline Time time_add(Time time, Time span) {
    if (time == NEVER || span == NEVER) return NEVER;
    return span < NEVER - 1 - time ? time + span : NEVER - 1;
}

static inline Time time_min(Time a, Time b) { return a < b ? a : b; }
static inline Time time_floor(Time time) { return time - time % MILLISECOND; }

// Negative and NaN are 0; too large is NEVER.
Time time_from_ms(double ms);

void clock_init(Clock *clock, ClockKind kind);

// Goes on from the same time as another kind of clock, so that pending deadlines stay valid.
void clock_switch(Clock *clock, ClockKind kind);

static inline Time clock_now(const Clock *clock) {
    return clock->kind == REAL_CLOCK ? system_time() - clock->offset : clock->now;
}

// The time from which a delay counts. A simulated clock rounds down, or the microseconds that turns
// cost would change the order.
static inline Time clock_start(const Clock *clock) {
    return clock->kind == REAL_CLOCK ? clock_now(clock) : time_floor(clock->now);
}

// A time as scripts see it, in milliseconds.
static inline double clock_show(const Clock *clock, Time time) {
    return (double)(time - clock->epoch) / MILLISECOND;
}

// Lets `span` pass on a simulated clock, as far as its ceiling allows.
static inline void clock_pass(Clock *clock, Time span) {
    if (clock->now < clock->ceiling)
        clock->now = time_min(time_add(clock->now, span), clock->ceiling);
}

// Each raises the ceiling. The second carries fractions over, so that they add up without drift.
void clock_allow(Clock *clock, Time span);
void clock_raise_ceiling(Clock *clock, double ms);

// Moves a simulated clock on as work that takes `span` would, even past its ceiling.
void clock_block(Clock *clock, Time span);

static inline void clock_set_epoch(Clock *clock, Time epoch) { clock->epoch = epoch; }

// Moves a simulated clock toward `goal`, and returns how long the caller must really wait for it:
// 0 if it is reached, NEVER if no wait will do. With `real_speed`, the virtual clock does not jump,
// but counts the time until the next call of this function or of clock_end_wait.
Time clock_approach(Clock *clock, Time goal, bool real_speed);
void clock_end_wait(Clock *clock, Time goal);

#endif
