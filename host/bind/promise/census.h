// Finds the async functions that are suspended, and names what waits.
#ifndef BIND_PROMISE_CENSUS_H
#define BIND_PROMISE_CENSUS_H

#include "bind/promise/async.h"

// Pushes the list of the promises of those in `loop`, the oldest first, and returns its length.
lua_Integer census_push(Runtime *rt, lua_State *L, const Loop *loop);

// Pushes "file:line" of where such a function waits, or nil.
void census_push_place(lua_State *L, Promise *promise);

// Pushes what the pending promise at `index` stands for, such as "the read", and returns it.
const char *census_push_name(Runtime *rt, lua_State *L, int index);

// Adds a line to the traceback on top for each group of `loop`, which says what it still waits for.
void census_add_groups(Runtime *rt, lua_State *L, const Loop *loop);

#endif
