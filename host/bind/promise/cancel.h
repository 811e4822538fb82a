// Cancels a scope's work.
#ifndef BIND_PROMISE_CANCEL_H
#define BIND_PROMISE_CANCEL_H

#include "bind/promise/promise.h"

// The scope must have a reference. Needs activation_check. False leaves a failure, and part of the
// work.
bool scope_cancel(Runtime *rt, lua_State *L, Scope *scope);

// Sees to it that the `finally` handler of the promise at `index` runs if its scope is cancelled.
void scope_keep_finally(Runtime *rt, lua_State *L, int index, Promise *promise);

#endif
