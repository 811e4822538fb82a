// loophost.observe: changes to a table, delivered in batches as by a MutationObserver.
#ifndef BIND_OBSERVE_H
#define BIND_OBSERVE_H

#include "bind/runtime.h"

// The job, whose value is at `first`.
void run_notification(Runtime *rt, lua_State *L, int first);

// Adds `observe` to the table on top.
void observe_open(Runtime *rt, lua_State *L);

#endif
