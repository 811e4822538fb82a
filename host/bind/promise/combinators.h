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

// Replaces the combinator or group on top with a waiter for its element at `place`.
void element_new(Runtime *rt, lua_State *L, int place, Origin origin);

// For the reaction of the element at `index`, whose source and whose `whole` are above it. If that
// would decide a race ahead of a request, it is queued again after the hand-overs, and this is
// true.
bool race_is_put_off(Runtime *rt, lua_State *L, int index, const Promise *whole);

// The reaction of the combinator at `index` to its element at `place`, which is above it.
void combinator_react(Runtime *rt, lua_State *L, int index, Promise *whole, Promise *source,
                      lua_Integer place);

#endif
