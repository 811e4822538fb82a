// Suspends an async function until what it awaits has settled.
#ifndef BIND_PROMISE_AWAIT_H
#define BIND_PROMISE_AWAIT_H

#include "bind/promise/async.h"

// The function that scripts call.
int await_value(lua_State *L);

// As await_value for a promise, but it leaves the values to the caller.
int await_fulfilment(lua_State *L);

// For a C function that has a pending promise at index 1, and may yield: suspends the async
// function until that has settled, or until a cancel resumes it. `resumed` must begin with
// await_check.
int await_then(Runtime *rt, lua_State *L, Activation *activation, lua_KFunction resumed);

// Suspends again if a script has resumed the coroutine by hand. Keeps `kept` values.
Activation *await_check(Runtime *rt, lua_State *L, int kept, lua_KContext context,
                        lua_KFunction resumed);

// Pushes the promise of the async function that is running.
static inline void push_own_promise(lua_State *L, const Activation *activation) {
    lua_pushvalue(activation->from, activation->promise_index);
    lua_xmove(activation->from, L, 1);
}

#endif
