// The time of each scope, and where its timers wait.
//
// Most timers wait in the schedule. A scope whose speed has been set has a clock, and the timers
// inside it wait there. One alarm, a timer of the scope's parent, stands for them all, so a change
// of speed moves only that.
//
// Each `now` here is the loop's time. Timers that stop or start together keep their order only if
// they are given the same one.
#ifndef BIND_WORK_TIMING_H
#define BIND_WORK_TIMING_H

#include "bind/work/work.h"

// The time on the clock of any scope.
Time scope_now(Scope *scope, Time now);

// How fast the scope's time runs against the loop's, pauses apart.
double scope_speed(const Scope *scope);

// How fast it runs against its parent's.
static inline double scope_rate(const Scope *scope) { return scope->paused ? 0 : scope->speed; }

// Comes before any change to a scope's `speed` or `paused`. It takes any scope.
void scope_mark_time(Scope *scope, Time now);

// Freezes a timer, wherever it is: its deadline becomes the time that it has left.
void timer_stop(Runtime *rt, TaskRef ref, Time now);

// Starts a frozen timer, unless its scope's pause keeps it so. Needs task_reserve.
void timer_start(Runtime *rt, TaskRef ref, Time now);

bool timer_must_stay_frozen(Runtime *rt, TaskRef ref);

// Takes a timer out of its scope's clock, and leaves it frozen at no particular time.
void timer_leave_clock(Runtime *rt, TaskRef ref);

// When a timer will fire at the present speeds, by the loop's clock; NEVER while it is paused.
Time timer_due(Runtime *rt, TaskRef ref, Time now);

// A clock has an alarm for as long as its scope has an anchor. The first needs the scope on top and
// room in the pool, and is false if memory ran out.
bool clock_add_alarm(Runtime *rt, lua_State *L, ScopeClock *clock, Scope *parent);
void clock_release(Runtime *rt, ScopeClock *clock);

// Makes room for a timer on each clock from the scope's outward. False if memory ran out.
bool clocks_reserve(const Scope *scope);

// Sets the alarm for the clock's first timer. Needs task_reserve for the clock's scope.
void clock_set_alarm(Runtime *rt, ScopeClock *clock, Time now);

void clock_count_alive(Runtime *rt, ScopeClock *clock, int change);

// For an alarm that the schedule has handed out: the timer that runs in its place, or 0.
TaskRef clock_ring(Runtime *rt, lua_State *L, TaskRef alarm);

#endif
