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

// Resumes the function whose promise is at `index`, as the last thing in a job. Returns what
// promise_resolve_last does.
Promise *async_continue(Runtime *rt, lua_State *L, int index, Promise *promise);

// The coroutine of an async function that is suspended, else NULL.
static inline lua_State *async_thread(Promise *promise) {
    lua_State *thread = promise->role == ROLE_ASYNC ? role_extra(promise)->thread : NULL;
    return thread && lua_status(thread) == LUA_YIELD ? thread : NULL;
}

// The same, also for one that waits in async_run_others.
lua_State *async_waiting_thread(Promise *promise);

// Whether the next job resumes a function that is in no scope, and may run now.
ALWAYS_INLINE bool is_resume_next(Runtime *rt, const Progress *progress) {
    const Ring *ring = &rt->base.schedule.rings[QUEUE_MICROTASKS];
    if (!ring_count(ring)) return false;
    const Microjob *job = ring_at(ring, ring->taken);
    return job->action == ACTION_RESUME && is_base_root(rt, job->owner) &&
           may_run_microtask(rt, progress);
}

// For a function that is about to suspend, as the job of a drive, outside every scope. It resumes
// the functions that are next in its place, and is true if it has come to its own turn so: that
// saves a yield and a resume. No script may have seen its coroutine, which is not suspended
// meanwhile.
bool async_run_others(Runtime *rt, lua_State *L, Activation *activation);

// Closes the function's <close> variables, if it is suspended, and cancels its promise.
void async_cancel(Runtime *rt, lua_State *L, int index, Promise *promise);

// Resumes a doomed function, which unwinds until it has ended or waits for a deferred clean-up.
void async_unwind(Runtime *rt, lua_State *L, int index, Promise *promise);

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
