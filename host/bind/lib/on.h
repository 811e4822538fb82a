// loophost.on: handlers for the loop's own events and for signals.
#ifndef BIND_LIB_ON_H
#define BIND_LIB_ON_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void on_open(Runtime *rt, lua_State *L);

#endif
