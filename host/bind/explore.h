// What the race explorer needs of the runtime. The search itself is lua/loophost/explorer.lua.
#ifndef BIND_EXPLORE_H
#define BIND_EXPLORE_H

#include "bind/runtime.h"

// The races at `index`, or NULL if that is nil. Keep them on a stack while a schedule has them.
Races *races_check(lua_State *L, int index);

// Lets the I/O that is under way complete before a poll phase, so that the plan decides its order,
// and chance does not. The virtual clock stands still meanwhile.
void races_gather(Runtime *rt, Schedule *schedule);

// Adds its functions to the table on top.
void races_open(Runtime *rt, lua_State *L);

#endif
