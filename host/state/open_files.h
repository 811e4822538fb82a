// Scripts leave files for the collector to close. Our state starts with a larger heap than
// lua5.4's, and so collects less often, which would have them run out of descriptors where plain
// Lua does not.
#ifndef STATE_OPEN_FILES_H
#define STATE_OPEN_FILES_H

#include <lua.h>

// Has each function of `io` that opens a file move the collector on a little. May raise.
void open_files_wrap(lua_State *L);

#endif
