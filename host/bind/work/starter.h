// Which async function has started another. In a stop, a `defer` waits for the functions that its
// own has started, so each function remembers its starter. A direct call tells that for free. A
// callback carries it only if it was scheduled while a `defer` was open, in its function or in one
// that started that.
#ifndef BIND_WORK_STARTER_H
#define BIND_WORK_STARTER_H

#include "bind/base/runtime.h"

// Pushes the promise of the async function that is running on L.
static inline void push_own_promise(lua_State *L, const Activation *activation) {
    lua_pushvalue(activation->from, activation->promise_index);
    lua_xmove(activation->from, L, 1);
}

// Where the lowest call on an async function's coroutine has the function's promise.
#define BODY_PROMISE 2

// Pushes that value of any coroutine, or nil.
void push_promise_of_thread(lua_State *L, lua_State *thread);

// Pushes the promise of the function that starts whatever is called now, or nil. A callback that
// carries none counts as the main script's, so that a `defer` there slows no callback down.
static inline void starter_push(Runtime *rt, lua_State *L) {
    const Activation *activation = rt->activation;
    if (activation && activation->has_bound_callback)
        shelf_push(rt, L, SHELF_STARTER);
    else if (!activation || !activation->thread)
        shelf_push(rt, L, SHELF_SCRIPT);
    else if (activation->thread == L)
        push_own_promise(L, activation);
    else // L may be `from` itself, on which a host has made calls of its own
        push_promise_of_thread(L, activation->thread);
}

// Whether a callback that is scheduled now must carry its starter.
static inline bool starter_is_tracked(const Runtime *rt) {
    return UNLIKELY(rt->has_deferred) && rt->activation && rt->activation->tracks_callbacks;
}

// Pushes a function that calls the one at `index` on behalf of the present starter.
void starter_push_bound(Runtime *rt, lua_State *L, int index);

// Has the callback at the absolute `index` carry its starter, if it must.
static inline void starter_bind(Runtime *rt, lua_State *L, int index) {
    if (!starter_is_tracked(rt)) return;
    starter_push_bound(rt, L, index);
    lua_replace(L, index);
}

#endif
