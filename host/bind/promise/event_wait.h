// The promise of target:wait. An event is not consumed, so a wait that has lost a race still gets
// it, for as long as anything could tell.
#ifndef BIND_PROMISE_EVENT_WAIT_H
#define BIND_PROMISE_EVENT_WAIT_H

#include "bind/promise/promise.h"
#include "bind/work/listener.h"

// Pushes the promise, and then its listener, which the caller adds to a target.
Listener *event_wait_new(Runtime *rt, lua_State *L);

// For wants.c: has the listener keep the promise alive only while something is waiting for it.
void event_wait_follow_want(Runtime *rt, lua_State *L, int index, Promise *promise);

// Removes its listener.
void event_wait_withdraw(lua_State *L, int index, Promise *promise);

#endif
