// What the two halves of the C API share.
#ifndef BIND_API_H
#define BIND_API_H

#include "bind/runtime.h"

// Pops `count` values and calls `function` with them, so that no error reaches the host's frames.
// `context` comes after them. On failure, nothing is pushed.
bool api_call(lua_State *L, lua_CFunction function, void *context, int count, int results);

// For such a function: pops the context.
static inline void *api_context(lua_State *L) {
    void *context = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return context;
}

#endif
