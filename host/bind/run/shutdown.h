// Ends a loop's scripts in good order, and reports the errors that would otherwise go with them.
#ifndef BIND_RUN_SHUTDOWN_H
#define BIND_RUN_SHUTDOWN_H

#include "bind/base/runtime.h"

// Cancels all the work of the current loop, and drives it for `grace` of real time at most, until
// its deferred clean-up has ended. Returns whether it has. Inside a scope, it does nothing.
bool loop_shut_down(Runtime *rt, lua_State *L, Time grace);

// Reports the current loop's errors that no script has been given yet, and drops its ticks and
// microtasks. Returns how many of those there were.
size_t loop_report_lost_errors(Runtime *rt, lua_State *L);

#endif
