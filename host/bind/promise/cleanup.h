// Runs a deferred function. It gets a shield: a scope inside its owner's, which scripts do not see,
// and which no cancel reaches until the function has ended.
#ifndef BIND_PROMISE_CLEANUP_H
#define BIND_PROMISE_CLEANUP_H

#include "bind/promise/promise.h"

// The __close of what `defer` returns.
int cleanup_close(lua_State *L);

// The reaction of ROLE_CLEANUP, with the function's promise above it.
void cleanup_react(Runtime *rt, lua_State *L, int index, Promise *promise);

#endif
