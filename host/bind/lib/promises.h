// The table Promise, and the methods of a promise.
#ifndef BIND_LIB_PROMISES_H
#define BIND_LIB_PROMISES_H

#include "bind/base/runtime.h"

// Pushes a new table Promise.
void promises_push_table(Runtime *rt, lua_State *L);

// Adds its names to the table on top.
void promises_open(Runtime *rt, lua_State *L);

#endif
