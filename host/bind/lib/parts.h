// The parts of the module, each of which is one file of this folder.
#ifndef BIND_LIB_PARTS_H
#define BIND_LIB_PARTS_H

#include "bind/base/runtime.h"

// Each adds its names to the table on top.
void async_open(Runtime *rt, lua_State *L);
void channels_open(Runtime *rt, lua_State *L);
void events_open(Runtime *rt, lua_State *L);
void groups_open(Runtime *rt, lua_State *L);
void inspect_open(Runtime *rt, lua_State *L);
void observe_open(Runtime *rt, lua_State *L);
void on_open(Runtime *rt, lua_State *L);
void promises_open(Runtime *rt, lua_State *L);
void scopes_open(Runtime *rt, lua_State *L);
void semaphores_open(Runtime *rt, lua_State *L);
void timers_open(Runtime *rt, lua_State *L);

// Pushes a new table Promise.
void promises_push_table(Runtime *rt, lua_State *L);

// Promise.map and Promise.first.
int map_in_group(lua_State *L);
int first_in_group(lua_State *L);

#endif
