// What a script can learn of async functions: those that wait, and the path of an error.
#ifndef BIND_LIB_INSPECT_H
#define BIND_LIB_INSPECT_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void inspect_open(Runtime *rt, lua_State *L);

#endif
