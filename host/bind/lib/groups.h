// group, Promise.map and defer: work that ends with its block.
#ifndef BIND_LIB_GROUPS_H
#define BIND_LIB_GROUPS_H

#include "bind/base/runtime.h"

// Promise.map.
int map_in_group(lua_State *L);

// Promise.first.
int first_in_group(lua_State *L);

// Adds its names to the table on top.
void groups_open(Runtime *rt, lua_State *L);

#endif
