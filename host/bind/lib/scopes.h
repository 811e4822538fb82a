// Scopes, as scripts see them.
#ifndef BIND_LIB_SCOPES_H
#define BIND_LIB_SCOPES_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void scopes_open(Runtime *rt, lua_State *L);

#endif
