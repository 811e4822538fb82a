// Lua starts a cycle when the heap has doubled, so with a small heap it marks the same live data
// again and again. One large block that is never touched adds a fixed room to each cycle. It costs
// no memory by itself, and scripts do not see it.
#ifndef STATE_PACE_H
#define STATE_PACE_H

#include <lua.h>

// Makes the room, and wraps collectgarbage and the functions that open files. May raise.
void pace_open(lua_State *L);

#endif
