// Threads share the standard streams. What one call of print, io.write or file:write puts there
// stays in one piece, and print loses nothing to a signal or to a pipe that does not block.
#ifndef STATE_PRINT_H
#define STATE_PRINT_H

#include <lua.h>

// Replaces those three functions. May raise.
void print_open(lua_State *L);

#endif
