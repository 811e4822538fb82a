// Links from one object to a list of others, for what too few promises need to give each a slot.
// They last as long as the first object. `kind` is a slot of the shelf, and indices are absolute.
#ifndef BIND_BASE_LINKS_H
#define BIND_BASE_LINKS_H

#include "bind/base/runtime.h"

// Pushes the list, or nil, and returns its length.
lua_Integer links_push(Runtime *rt, lua_State *L, ShelfSlot kind, int from);

// The same, and forgets it.
lua_Integer links_take(Runtime *rt, lua_State *L, ShelfSlot kind, int from);

void links_add(Runtime *rt, lua_State *L, ShelfSlot kind, int from, int to);

#endif
