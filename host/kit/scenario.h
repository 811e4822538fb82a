// Runs a scenario on a fresh loop, and moves its time by hand. The fresh loop is a scope's root, so
// whatever a scenario schedules is in it, and goes with it.
#ifndef KIT_SCENARIO_H
#define KIT_SCENARIO_H

#include "bind/base/runtime.h"

// Adds its functions to the table on top.
void scenario_open(Runtime *rt, lua_State *L);

#endif
