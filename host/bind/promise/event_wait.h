// The promise of `target:wait`, as a request. An event cannot go back, so one that has stepped
// aside must still hear it. Its listener then knows it only weakly, and goes when it is collected.
#ifndef BIND_PROMISE_EVENT_WAIT_H
#define BIND_PROMISE_EVENT_WAIT_H

#include "bind/promise/promise.h"

// For one that is pending, of ROLE_CANCELLABLE, and has its listener in SLOT_SECOND at first.
void event_wait_loosen(Runtime *rt, lua_State *L, int index);

void event_waits_open(Runtime *rt, lua_State *L);

#endif
