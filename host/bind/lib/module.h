// The table that require "loophost" returns.
#ifndef BIND_LIB_MODULE_H
#define BIND_LIB_MODULE_H

#include "bind/base/runtime.h"

// Puts the module on the shelf.
void module_build(Runtime *rt, lua_State *L);

// Sets the globals in the table at the absolute index `env`.
void module_install(Runtime *rt, lua_State *L, int env);

#endif
