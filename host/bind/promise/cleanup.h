// Runs a deferred function. It gets a *shield*: a scope inside its owner's, which scripts do not
// see, and which nothing but the end of a grace time stops until the function has ended.
#ifndef BIND_PROMISE_CLEANUP_H
#define BIND_PROMISE_CLEANUP_H

#include "bind/promise/promise.h"

// The __close of what `defer` returns.
int cleanup_close(lua_State *L);

// Replaces the function on top with a __close metamethod that runs it as a deferred clean-up, with
// the closed value as its argument.
void cleanup_wrap_close(Runtime *rt, lua_State *L);

// The reaction of ROLE_CLEANUP, with the function's promise above it.
void cleanup_react(Runtime *rt, lua_State *L, int index, Promise *promise);

#endif
