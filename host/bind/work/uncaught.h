// Offers an error that no script caught to the groups, the stops and the onError handlers around
// its scope, then to the handlers set with `on`, and else gives it to failures.h.
#ifndef BIND_WORK_UNCAUGHT_H
#define BIND_WORK_UNCAUGHT_H

#include "bind/base/failures.h"

// Each pops a failure (traceback.h). These two are for one of the current scope, and the second
// cannot raise.
void report_uncaught(Runtime *rt, lua_State *L);
void report_uncaught_now(Runtime *rt, lua_State *L);

// For an error that a stop has met on its way. One that only tells of a wait that was given up is
// dropped.
void report_if_failure(Runtime *rt, lua_State *L);

// These first pop the scope whose failure it is.
void report_uncaught_in(Runtime *rt, lua_State *L);
void report_unhandled_in(Runtime *rt, lua_State *L, int promise_index);

// The microjob of a report that had to wait: a failure, its scope, and whether only the scopes are
// to hear of it.
void run_report(Runtime *rt, lua_State *L);

#endif
