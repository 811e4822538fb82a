// loophost.driver: lh_step and its like, for a script whose program has a main loop of its own.
#ifndef MODULE_DRIVER_H
#define MODULE_DRIVER_H

#include "bind/base/runtime.h"

// Adds `driver` to the table on top.
void driver_open(Runtime *rt, lua_State *L);

#endif
