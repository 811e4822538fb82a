// Gives a script the values of a promise. Those of nextFrame depend on who takes them: many wait
// for one promise, but each has a speed of its own, and may have been paused through that frame.
#ifndef BIND_PROMISE_FRAME_VALUES_H
#define BIND_PROMISE_FRAME_VALUES_H

#include "bind/promise/promise.h"

// Pushes the time and the dt of a fulfilled promise of ROLE_FRAME, for the current scope.
int promise_push_frame(lua_State *L, int index, const Promise *promise);

// The same for a promise that passes them on, and so gets that role too.
int promise_carry_frame(Runtime *rt, lua_State *L, int index, const Promise *promise,
                        Promise *carrier);

// Pushes the values of a promise that has settled, for a script of the current scope, and returns
// their count.
static inline int promise_take_values(lua_State *L, int index, const Promise *promise) {
    if (UNLIKELY(promise->arity != ARITY_ONE))
        return promise->role == ROLE_FRAME ? promise_push_frame(L, index, promise)
                                           : promise_peek_values(L, index, promise);
    REQUIRE_SEALED(L, index, promise);
    lua_getiuservalue(L, index, SLOT_RESULT);
    return 1;
}

#endif
