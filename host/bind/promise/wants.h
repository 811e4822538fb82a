// Rule 1: which requests are wanted.
//
// A promise is wanted if nothing has waited for it yet, or if one of its waiters is live, not
// paused and itself wanted or a function. Each promise that `asks` remembers its answer. Whatever
// may change an answer only *doubts* that promise (waiters.h). The doubts are settled before the
// next hand-over, and an answer that changes doubts the promise's sources in turn. So a request
// that loses a race and is awaited again in the same checkpoint never leaves its line.
#ifndef BIND_PROMISE_WANTS_H
#define BIND_PROMISE_WANTS_H

#include "bind/promise/promise.h"

// Settles all doubts. It runs no script.
void wants_update(Runtime *rt, lua_State *L);

// Whether any pending promise is wanted, whether or not it asks.
bool promise_is_wanted(Runtime *rt, lua_State *L, int index, Promise *promise);

#endif
