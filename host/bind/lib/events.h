// Event targets, as scripts see them.
#ifndef BIND_LIB_EVENTS_H
#define BIND_LIB_EVENTS_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void events_open(Runtime *rt, lua_State *L);

#endif
