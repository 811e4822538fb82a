// A group is a scope whose promise settles when all of its work has ended.
#ifndef BIND_PROMISE_GROUP_H
#define BIND_PROMISE_GROUP_H

#include "bind/promise/promise.h"

// Calls the function at `function` with the top `count` values in a new group, and pushes its
// promise.
void group_start(Runtime *rt, lua_State *L, int function, int count);

// Pops a failure, and cancels the group whose promise is at `index`. The first failure is the one
// that it rejects with.
void group_fail(Runtime *rt, lua_State *L, int index);

// The microjob of an ACTION_REVIEW, whose scope is on top.
void run_review(Runtime *rt, lua_State *L);

#endif
