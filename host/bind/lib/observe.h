// loophost.observe: a proxy that records the changes to a table.
#ifndef BIND_LIB_OBSERVE_H
#define BIND_LIB_OBSERVE_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void observe_open(Runtime *rt, lua_State *L);

#endif
