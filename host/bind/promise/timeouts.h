// Rule 2 for p:timeout(ms): right on a group or an operation it stops that, and anything else it
// leaves running.
#ifndef BIND_PROMISE_TIMEOUTS_H
#define BIND_PROMISE_TIMEOUTS_H

#include "bind/promise/promise.h"

// The state of ROLE_TIMEOUT: the line that called it.
static inline int *timeout_line(Promise *promise) { return role_state(promise); }

// The job of ACTION_EXPIRE, whose promise is on top, at `first`.
void run_expiry(Runtime *rt, lua_State *L, int first);

#endif
