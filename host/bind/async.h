// Async functions. Each runs in a coroutine, and its promise is what waits when it awaits.
#ifndef BIND_ASYNC_H
#define BIND_ASYNC_H

#include "bind/promise.h"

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

// Raises if the C stack has no room for another frame.
void frame_check(const Runtime *rt, lua_State *L);

// Nothing may raise before rt->frame is set back to frame->parent.
static inline void frame_enter(Runtime *rt, Frame *frame) {
    Frame *parent = frame->parent = rt->frame;
    frame->depth = parent ? parent->depth + 1 : 0;
    frame->stack_base = parent ? parent->stack_base : (uintptr_t)__builtin_frame_address(0);
    atomic_signal_fence(memory_order_release);
    rt->frame = frame;
}

// Whether a main script is running, as opposed to a callback or an async function that it called.
// Such a script may drive the current loop.
bool is_main_script(const Runtime *rt);

// Adds async and await to the table on top.
void async_open(Runtime *rt, lua_State *L);

#endif
