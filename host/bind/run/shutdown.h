// Ends a loop's scripts in good order.
#ifndef BIND_RUN_SHUTDOWN_H
#define BIND_RUN_SHUTDOWN_H

#include "bind/base/runtime.h"

// Cancels all the work of the current loop, and drives it for `grace` of real time at most, until
// its deferred clean-up has ended. Returns whether it has; if not, it is cut short. Inside a scope,
// this does nothing.
bool loop_shut_down(Runtime *rt, lua_State *L, Time grace);

#endif
