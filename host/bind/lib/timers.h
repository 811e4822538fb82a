// Timers, immediates, frames, ticks and microtasks, and the clock, as scripts see them.
#ifndef BIND_LIB_TIMERS_H
#define BIND_LIB_TIMERS_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void timers_open(Runtime *rt, lua_State *L);

#endif
