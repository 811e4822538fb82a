// async and await.
#ifndef BIND_LIB_ASYNC_H
#define BIND_LIB_ASYNC_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void async_open(Runtime *rt, lua_State *L);

#endif
