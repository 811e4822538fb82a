// Async functions. Each runs in a coroutine, and its promise is what waits when it awaits.
#ifndef BIND_PROMISE_ASYNC_H
#define BIND_PROMISE_ASYNC_H

#include "bind/promise/promise.h"

// What becomes of a rejection that nobody handles.
typedef enum CallKind {
    CALL_PLAIN,
    CALL_MAIN,       // an uncaught error
    CALL_HOSTS_MAIN, // the same, and its coroutine is kept
    CALL_IN_GROUP    // the failure of the current scope, which is a group
} CallKind;

// Calls the function at `function` with the top `count` values, which its promise replaces.
Promise *async_call(Runtime *rt, lua_State *L, int function, int count, CallKind kind);

// Resumes the function whose promise is at `index`, as the last thing in a job.
void async_continue(Runtime *rt, lua_State *L, int index, Promise *promise);

// The coroutine of an async function that is suspended, else NULL.
static inline lua_State *async_thread(Promise *promise) {
    lua_State *thread = promise->role == ROLE_ASYNC ? function_state(promise)->thread : NULL;
    return thread && lua_status(thread) == LUA_YIELD ? thread : NULL;
}

// Whether the function is on the C stack.
bool async_is_running(const Runtime *rt, const Promise *promise);

// Whether a suspended function has a <close> variable that may wait: a `defer`, or a value whose
// __close is of lh_push_deferred_close.
bool async_may_await_in_close(Runtime *rt, Promise *promise);

// Has a stopped function that is not running unwind, until it has ended or one of those variables
// waits. Its failures are reported, and its promise is left to the stop.
void async_unwind(Runtime *rt, lua_State *L, int index, Promise *promise);

// While an error unwinds a function, its promise at `index` keeps the failure, since a <close>
// handler may await on the way. These push that failure if there is one, pop a new one, and drop
// it.
bool async_push_failure(lua_State *L, int index);
void async_keep_failure(lua_State *L, int index);
void async_forget_failure(lua_State *L, int index);

// Pushes what a suspended function awaits, and returns it if that is a promise.
Promise *async_push_awaited(Runtime *rt, lua_State *L, Promise *promise);

// Pushes the promise of the function that is suspended on `thread`, or returns NULL.
Promise *async_push_of_thread(Runtime *rt, lua_State *L, lua_State *thread);

// Raises if the value at `index` is what async(fn) returns, where its promise was meant.
void refuse_async_function(lua_State *L, int index);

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
