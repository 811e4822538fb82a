// Lua values in a table, which come out by their positive keys, the least first. `table` is an
// absolute index, and `count` how many it holds before the call.
#ifndef BIND_BASE_HEAP_H
#define BIND_BASE_HEAP_H

#include "bind/base/common.h"

// Pops the value.
void heap_add(lua_State *L, int table, lua_Integer count, lua_Integer key);

// Pushes the value, and returns its key.
lua_Integer heap_take(lua_State *L, int table, lua_Integer count);

#endif
