// Promise.all, allSettled, any and race.
#ifndef BIND_PROMISE_COMBINATORS_H
#define BIND_PROMISE_COMBINATORS_H

#include "bind/promise/promise.h"

// Pushes the promise that combines the first `length` elements of the list, which is the whole
// stack.
void promise_combine(Runtime *rt, lua_State *L, Role role, int length);

// The reaction of one element.
void element_react(Runtime *rt, lua_State *L, int index, int source_index);

#endif
