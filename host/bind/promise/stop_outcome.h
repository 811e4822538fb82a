// Rule 4: how the promise of a group or a cancel settles once its stop is over.
#ifndef BIND_PROMISE_STOP_OUTCOME_H
#define BIND_PROMISE_STOP_OUTCOME_H

#include "bind/promise/promise.h"

// For the current scope, in which the last thing has ended.
void stop_is_over(Runtime *rt, lua_State *L, Scope *scope);

// The job of ACTION_CONCLUDE: settles the promises of the scope at `index`.
void stop_conclude(Runtime *rt, lua_State *L, int index);

// Has the scope at `index` gather no more, and reports what it has: to the stop around it, if any.
void stop_pass_failures_on(Runtime *rt, lua_State *L, int index);

// Pops the name of something in the current scope that a grace time has cut short.
void stop_note_cut(Runtime *rt, lua_State *L);

#endif
