// Cancelling and pausing a scope's work. work.h has how work comes to belong to one.
#ifndef BIND_SCOPE_H
#define BIND_SCOPE_H

#include "bind/promise.h"

// User values of a scope.
enum { SCOPE_PARENT = 1, SCOPE_LISTENERS, SCOPE_CANCEL_TRACE, SCOPE_SLOTS = SCOPE_CANCEL_TRACE };

// Calls a function in a scope that is held, as call_traced does.
bool scope_call(Runtime *rt, lua_State *L, Scope *scope, int count, int results);

// The scope must be held. Needs frame_check. False leaves a failure, and part of the work.
bool scope_cancel(Runtime *rt, lua_State *L, Scope *scope);

// Pops the values of a job that may not run now, and keeps it for `resume` unless it is cancelled.
void scope_park(Runtime *rt, lua_State *L, JobQueue queue, Job job, int count);

// Sees to it that the `finally` handler of the promise at `index` runs if its scope is cancelled.
void scope_keep_finally(Runtime *rt, lua_State *L, int index, Promise *promise);

// Whether the value at `index` is the reason with which a cancel rejects.
bool is_cancellation(Runtime *rt, lua_State *L, int index);

// Replaces the scope on top with the trace of the call that cancelled it, or nil.
void scope_to_cancel_trace(lua_State *L);

// Adds scope, unscoped and isCancelled to the table on top.
void scopes_open(Runtime *rt, lua_State *L);

#endif
