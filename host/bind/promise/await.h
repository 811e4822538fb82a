// Suspends an async function until what it awaits has settled.
#ifndef BIND_PROMISE_AWAIT_H
#define BIND_PROMISE_AWAIT_H

#include "bind/promise/async.h"
#include "bind/work/starter.h"

// The function that scripts call.
int await_value(lua_State *L);

// For a C function that may yield. The first has the async function wait for the promise at index
// 1, and the second suspends it until the loop or a stop resumes it. `resumed` must begin with
// await_check.
void await_subscribe(Runtime *rt, lua_State *L, const Activation *activation);

static inline int await_suspend(lua_State *L, Activation *activation, lua_KContext context,
                                lua_KFunction resumed) {
    activation->awaiting = true;
    return lua_yieldk(L, 0, context, resumed);
}

// For a function that an interrupt is unwinding, and that must wait for a clean-up before it closes
// its older variables. When it is resumed, it must end with await_unwind.
void await_note_interrupt(lua_State *L, const Activation *activation);

// Whether a function that has been resumed must go on unwinding. That it was interrupted has been
// reported, so its promise is `seen` before it settles.
static inline bool must_unwind(const Activation *activation) {
    return activation->promise->is_stopped || activation->promise->seen;
}

// Goes on with that. A stop keeps the error at `error`, unless that is 0 or nil.
_Noreturn void await_unwind(Runtime *rt, lua_State *L, Activation *activation, int error);

// For a function that is being interrupted, and whose callee, on top, has suspended for that.
int await_interrupted_callee(Runtime *rt, lua_State *L);

// Suspends again if a script has resumed the coroutine by hand. Keeps `kept` values.
Activation *await_check(Runtime *rt, lua_State *L, int kept, lua_KContext context,
                        lua_KFunction resumed);

#endif
