// Copies Lua values to bytes and back, for messages between threads. It needs only Lua.
#ifndef IO_MESSAGE_H
#define IO_MESSAGE_H

#include "io/bytes.h"

#include <lua.h>

// Replaces the contents of `out` with the values from index `first` to the top of the stack.
// Raises, with its path, for one that cannot be copied. No Lua code runs while `out` is in use.
void message_encode(lua_State *L, int first, Bytes *out);

// Pushes the values, and returns their count. Any bytes are safe: it raises for a bad message.
int message_decode(lua_State *L, const char *data, size_t size);

#endif
