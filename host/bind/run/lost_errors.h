// Reports the errors that would otherwise go with a loop's scripts as those end.
#ifndef BIND_RUN_LOST_ERRORS_H
#define BIND_RUN_LOST_ERRORS_H

#include "bind/base/runtime.h"

// Reports the current loop's errors that no script has been given yet, and drops its ticks and
// microtasks. Returns how many of those there were.
size_t loop_report_lost_errors(Runtime *rt, lua_State *L);

#endif
