// Offers an error that no script caught to the handlers, and else gives it to failures.h.
#ifndef BIND_WORK_UNCAUGHT_H
#define BIND_WORK_UNCAUGHT_H

#include "bind/base/failures.h"

// Each pops a failure (traceback.h). Only the first can raise.
void report_uncaught(Runtime *rt, lua_State *L);
void report_uncaught_now(Runtime *rt, lua_State *L);
void report_unhandled(Runtime *rt, lua_State *L, int promise_index);

#endif
