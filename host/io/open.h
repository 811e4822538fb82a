// The list of the I/O's modules.
#ifndef IO_OPEN_H
#define IO_OPEN_H

#include <lua.h>

// Puts them in package.preload. It starts nothing, and may raise.
void io_preload(lua_State *L);

#endif
