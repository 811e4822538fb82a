#include "core/clock.h"

const char *const clock_names[] = {"real", "virtual", "host"};

Time time_from_ms(double ms) {
    if (!(ms > 0)) return 0;
    double micros = ms * MILLISECOND;
    return micros < 9e18 ? (Time)(micros + 0.5) : NEVER;
}

void clock_init(Clock *clock, ClockKind kind) {
    *clock = (Clock){.kind = VIRTUAL_CLOCK};
    clock_switch(clock, kind);
}

void clock_switch(Clock *clock, ClockKind kind) {
    Time now = clock_now(clock);
    // Simulated deadlines lie on whole milliseconds.
    if (clock->kind == REAL_CLOCK) now = time_floor(time_add(now, MILLISECOND - 1));
    clock->kind = kind;
    clock->now = now;
    clock->ceiling = kind == HOST_CLOCK ? now : END_OF_TIME;
    clock->waiting_since = NEVER;
    if (kind == REAL_CLOCK) clock->offset = system_time() - now;
}

void clock_allow(Clock *clock, Time span) {
    clock->ceiling = time_min(time_add(clock->ceiling, span), END_OF_TIME);
}

void clock_raise_ceiling(Clock *clock, double ms) {
    if (!(ms > 0)) return;
    double owed = ms + clock->carry;
    Time span = time_min(time_from_ms(owed), END_OF_TIME);
    clock->carry = span == END_OF_TIME ? 0 : owed - (double)span / MILLISECOND;
    clock_allow(clock, span);
}

void clock_end_wait(Clock *clock, Time goal) {
    if (clock->waiting_since == NEVER) return;
    // Oversleeping is left out, so that timers are never late on this clock.
    if (goal > clock->now)
        clock_pass(clock, time_min(system_time() - clock->waiting_since, goal - clock->now));
    clock->waiting_since = NEVER;
}

Time clock_approach(Clock *clock, Time goal, bool real_speed) {
    clock_end_wait(clock, goal);
    if (clock->kind == VIRTUAL_CLOCK && real_speed) {
        clock->waiting_since = system_time();
    } else if (clock->kind != REAL_CLOCK) {
        Time reach = time_min(goal, clock->ceiling);
        if (reach > clock->now && (goal != NEVER || clock->kind == HOST_CLOCK)) clock->now = reach;
        return goal <= clock->now ? 0 : NEVER;
    }
    if (goal == NEVER) return NEVER;
    Time now = clock_now(clock);
    return goal > now ? goal - now : 0;
}

void clock_block(Clock *clock, Time span) {
    if (clock->now < END_OF_TIME) clock->now = time_min(clock->now + span, END_OF_TIME);
}
