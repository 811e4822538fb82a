// Rule 3: the stop. A cancel, a group's end, failure or time-out, Promise.first and a shutdown all
// mark a scope and those inside it as cancelled, and then end each thing in them as soon as what it
// must wait for has ended (stop_order.h). A scope's holds go last. When nothing is left, the stop
// is over, and its promise settles (stop_outcome.h). host/README.md walks through one.
#ifndef BIND_PROMISE_STOP_H
#define BIND_PROMISE_STOP_H

#include "bind/promise/promise.h"

// Stops a scope that has a reference. What need not wait has ended when this returns. It cannot
// raise: an error is reported, and the agenda goes on with the rest. The root of a loop waits for
// no clean-up. `note` says why, for the observer: see NOTE_STOP.
void stop_begin(Runtime *rt, lua_State *L, Scope *scope, Note note);

// As stop_begin with the reason "cancel", for the scope at `index`. Raises if it cannot begin.
void scope_cancel_at(Runtime *rt, lua_State *L, int index);

// A Lua function that takes the runtime and a scope that is being stopped, and ends its grace time:
// each clean-up in it ends at its next await, and work that lingers is given up.
int stop_expire(lua_State *L);

// Has that happen `ms` from now on the loop's clock, unless the scope at `index` has ended by then.
void stop_set_grace(Runtime *rt, lua_State *L, int index, int64_t ms);

// For a function that is called in a cancelled scope. It is stopped from the start.
void stop_admit(Runtime *rt, lua_State *L, int index, Promise *function);

// Goes on with a task that is claimed, as when its function has suspended or ended. Cannot raise.
void stop_go_on_with(Runtime *rt, lua_State *L, TaskRef ref);

// Goes on with all that is in the queue of the stops. Cannot raise.
void stops_go_on(Runtime *rt, lua_State *L);

#endif
