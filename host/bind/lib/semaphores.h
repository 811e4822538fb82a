// Semaphores: a count of permits, and a line of those who wait for one.
#ifndef BIND_LIB_SEMAPHORES_H
#define BIND_LIB_SEMAPHORES_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void semaphores_open(Runtime *rt, lua_State *L);

#endif
