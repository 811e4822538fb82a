// What the race explorer and spec.anytime need of the runtime. The search is explorer.lua.
#ifndef KIT_EXPLORE_H
#define KIT_EXPLORE_H

#include "kit/races.h"

// The races at `index`, which no loop may have; or NULL if that is nil. Keep them on a stack while
// a schedule has them.
Races *races_check(lua_State *L, int index);

// Adds its functions to the table on top.
void races_open(Runtime *rt, lua_State *L);

// Lets the network in memory find the kit: see simulator.h.
void simulator_open(lua_State *L);

#endif
