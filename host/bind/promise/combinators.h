// Promise.all, allSettled, any and race.
//
// Each pending element gets a waiter of ROLE_ELEMENT. Where it is the first to wait, `all` and
// `allSettled` do without: their own promise is the waiter, and the element keeps its place.
#ifndef BIND_PROMISE_COMBINATORS_H
#define BIND_PROMISE_COMBINATORS_H

#include "bind/promise/promise.h"

// Pushes the promise that combines the first `length` elements of the list, which is the whole
// stack.
void promise_combine(Runtime *rt, lua_State *L, Role role, int length);

// The reaction of an element's waiter, at `index`. Returns what promise_resolve_last does.
Promise *element_react(Runtime *rt, lua_State *L, int index, Promise *waiter, Promise *source);

#endif
