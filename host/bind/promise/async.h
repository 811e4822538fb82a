// Async functions. Each runs in a coroutine, and its promise is what waits when it awaits.
#ifndef BIND_PROMISE_ASYNC_H
#define BIND_PROMISE_ASYNC_H

#include "bind/promise/promise.h"

// Calls the function at `function` with the top `count` values, which its promise replaces.
Promise *async_call(Runtime *rt, lua_State *L, int function, int count, bool is_main);

// Resumes the function whose promise is at `index`, as the last thing in a job. Returns what
// promise_resolve_last does.
Promise *async_continue(Runtime *rt, lua_State *L, int index, Promise *promise);

// The coroutine of an async function that is suspended, else NULL.
static inline lua_State *async_thread(Promise *promise) {
    lua_State *thread = promise->role == ROLE_ASYNC ? role_extra(promise)->thread : NULL;
    return thread && lua_status(thread) == LUA_YIELD ? thread : NULL;
}

// Closes the function's <close> variables, if it is suspended, and cancels its promise.
void async_cancel(Runtime *rt, lua_State *L, int index, Promise *promise);

// Whether a main script is running, as opposed to a callback or an async function that it called.
// Such a script may drive the current loop.
bool is_main_script(const Runtime *rt);

// The activation of the async function that runs on L, or NULL. `rt` may be NULL.
static inline Activation *own_activation(const Runtime *rt, const lua_State *L) {
    Activation *activation = rt ? rt->activation : NULL;
    return activation && activation->thread == L ? activation : NULL;
}

// What async(fn) returns: its upvalues are the runtime and fn.
int call_async_function(lua_State *L);

#endif
