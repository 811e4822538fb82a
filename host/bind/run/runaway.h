// The watchdog for a checkpoint that never drains. No one of its jobs runs long, and a budget only
// spreads it over steps, while every other script waits.
#ifndef BIND_RUN_RUNAWAY_H
#define BIND_RUN_RUNAWAY_H

#include "bind/base/runtime.h"

// Before each job of the base loop: stops it if it keeps such a checkpoint going. `is_fresh` says
// that the drive has just begun.
void runaway_watch(Runtime *rt, lua_State *L, bool is_fresh);

#endif
