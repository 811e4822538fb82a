// Pauses a scope, and sets its speed. Its timers are frozen at once; other work is parked when its
// turn comes, in a list for each queue.
//
// Parked work is older than anything that is queued. A resume puts one marker at the front of each
// queue, which hands that work out one at a time. So pausing again moves none of it.
#ifndef BIND_WORK_PAUSE_H
#define BIND_WORK_PAUSE_H

#include "bind/work/work.h"

#define MOST_SPEED 1000000

typedef enum ScopeChange { CHANGE_PAUSE, CHANGE_RESUME, CHANGE_SPEED } ScopeChange;

// For the scope at `index`, which needs no reference. It does nothing to one that is cancelled.
void scope_change(Runtime *rt, lua_State *L, int index, ScopeChange change, double speed);

// Whether it is paused, has a speed, or has yet to hand out what it has parked.
static inline bool scope_holds_work_up(const Scope *scope) {
    return scope->paused || scope->speed != 1 || scope->has_marker;
}

// For a scope that is cancelled, and whose deferred clean-up must not stand still.
void scope_let_run(Runtime *rt, lua_State *L, Scope *scope);

// Parks a loose task of a paused scope.
void task_park(Runtime *rt, TaskRef ref);

// Takes a task out of the list in which it is parked, and leaves it frozen.
void task_leave_parked(Runtime *rt, TaskRef ref);

// If a task is parked, queues it again: it has been given to a scope that is not paused.
void task_unpark(Runtime *rt, TaskRef ref);

// Pops the values of a microjob that may not run now, and keeps it as a task of `kind`:
// TASK_MICROJOB, or TASK_FRAME if it must wait for a frame.
void microjob_park(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count,
                   TaskKind kind);

// For a marker that the schedule has handed out: the task that runs in its place, or 0.
TaskRef marker_take(Runtime *rt, lua_State *L, TaskRef marker);

#endif
