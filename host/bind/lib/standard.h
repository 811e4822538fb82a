// The functions of Lua's own library that must know of the loop's coroutines.
#ifndef BIND_LIB_STANDARD_H
#define BIND_LIB_STANDARD_H

#include "bind/base/runtime.h"

// Replaces coroutine.running, debug.sethook and debug.gethook, if the state has them.
void standard_open(Runtime *rt, lua_State *L);

// Pushes a C function of the standard library and, below it, its table. False pushes nothing.
bool push_standard_function(lua_State *L, const char *library, const char *name);

#endif
