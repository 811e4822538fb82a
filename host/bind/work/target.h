// Event targets: which listeners wait for which type of event.
#ifndef BIND_WORK_TARGET_H
#define BIND_WORK_TARGET_H

#include "bind/work/listener.h"

void target_push_new(Runtime *rt, lua_State *L);

// Adds the listener on top, which stays there. Indices are absolute.
void target_add(lua_State *L, int target, int type);

// Pushes the listeners of a type, removed ones among them, and returns their count.
lua_Integer target_push_listeners(lua_State *L, int target, int type);

bool target_has_listeners(lua_State *L, int target, int type);

// After a walk over `length` listeners: drops those that are removed, if they were most of them.
void target_tidy(lua_State *L, int target, int type, lua_Integer removed, lua_Integer length);

#endif
