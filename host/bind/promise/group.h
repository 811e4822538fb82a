// A group is a scope whose promise settles when all of its work has ended. A failure, a time-out or
// the winner of Promise.first decides its outcome sooner, and has the rest stopped.
#ifndef BIND_PROMISE_GROUP_H
#define BIND_PROMISE_GROUP_H

#include "bind/promise/promise.h"
#include "bind/work/agenda.h"

// Calls the function at `function` with the top `count` values in a new group, and pushes its
// promise.
void group_start(Runtime *rt, lua_State *L, int function, int count);

// Promise.first, for the `length` functions in the table at `list`. Pushes its promise.
void group_start_first(Runtime *rt, lua_State *L, int list, int length);

// The reaction of the group at `index`, with the promise of its function above it; or with
// `is_rival`, that of one of the groups of Promise.first.
void group_react(Runtime *rt, lua_State *L, int index, bool is_rival);

// Pops the failure of a time-out, and stops the group at `index` for it.
void group_time_out(Runtime *rt, lua_State *L, int index);

// The turn of a scope in the agenda. If it is a group that has its outcome or no more work, stops
// it.
void group_run_turn(Runtime *rt, lua_State *L, Scope *scope, Turn turn);

#endif
