// A cancel unwinds its functions one at a time, so a clean-up that waits for an older one, or for a
// permit that it holds, would wait for ever. That function goes out of turn, after its callees.
#ifndef BIND_PROMISE_HURRY_H
#define BIND_PROMISE_HURRY_H

#include "bind/promise/promise.h"

// For a scope that lingers, and can go no further. Takes one step, and asks for a review after it.
void scope_hurry(Runtime *rt, lua_State *L, Scope *scope);

#endif
