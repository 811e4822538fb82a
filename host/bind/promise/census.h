// Finds the async functions that are suspended.
#ifndef BIND_PROMISE_CENSUS_H
#define BIND_PROMISE_CENSUS_H

#include "bind/promise/async.h"

// Pushes the list of the promises of those in `loop`, the oldest first, and returns its length.
lua_Integer census_push(Runtime *rt, lua_State *L, const Loop *loop);

// Pushes "file:line" of where such a function waits, or nil.
void census_push_place(lua_State *L, Promise *promise);

#endif
