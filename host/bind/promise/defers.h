// Which values of `defer` are open, and whose they are. The owner is an async function's promise,
// or `true` for the running callback. Indices are absolute.
#ifndef BIND_PROMISE_DEFERS_H
#define BIND_PROMISE_DEFERS_H

#include "bind/promise/promise.h"

// User values.
enum { DEFER_FUNCTION = 1, DEFER_PLACE, DEFER_OWNER, DEFER_OLDER, DEFER_SLOTS = DEFER_OLDER };

// Pushes a defer of the function at `function`, made by the line that has called.
void defer_push_new(Runtime *rt, lua_State *L, int function);

// Pushes that line as "file:line", and returns it.
const char *defer_push_place(lua_State *L, int index);

// Pops the owner.
void defer_link(Runtime *rt, lua_State *L, int index);
void defer_unlink(Runtime *rt, lua_State *L, int index);

// Pops an owner that has ended. Each of its defers that it has not closed is an uncaught error,
// unless it is among the `count` results on top.
void defers_abandon(Runtime *rt, lua_State *L, int count);

#endif
