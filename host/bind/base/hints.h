// Some habits from JavaScript fail with one of Lua's own errors. Their traceback ends with the
// remedy.
#ifndef BIND_BASE_HINTS_H
#define BIND_BASE_HINTS_H

#include <lua.h>

// For a message handler, with the error at index 1: adds a line to the traceback on top, if the
// error is that of a known slip.
void hint_add(lua_State *L);

// For a failure on top whose traceback nobody will show: adds its hint, if any, to its message.
void hint_add_to_message(lua_State *L);

#endif
