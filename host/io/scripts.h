// The parts of the I/O that are written in Lua. Each is compiled only when a script asks for it.
#ifndef IO_SCRIPTS_H
#define IO_SCRIPTS_H

#include "kit/embedded.h"
#include "loophost.h"

extern const EmbeddedFile embedded_io_files[];

// Pushes the value of one of these modules, which runs the first time.
void scripts_require(lua_State *L, const char *module);

// The function `serve` of loophost.http.
int scripts_serve(lua_State *L);

LH_API int luaopen_loophost_luasocket(lua_State *L);

#endif
