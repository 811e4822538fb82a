// Keeps what the observer's seam reports, and hands it to a listener in Lua.
#ifndef KIT_TRACER_H
#define KIT_TRACER_H

#include "bind/base/runtime.h"

// The tracer is the observer while it has references. Taking one may raise.
void tracer_ref(Runtime *rt, lua_State *L);
void tracer_unref(Runtime *rt);

// Pushes a line of text for each origin whose work has run within the last `jobs` jobs.
void tracer_push_recent(Runtime *rt, lua_State *L, uint64_t jobs);

// Adds its functions to the table on top.
void tracer_open(Runtime *rt, lua_State *L);

#endif
