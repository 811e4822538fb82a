// Runs the host's callbacks, and collects those that other threads have posted.
#ifndef BIND_WORK_CALLBACKS_H
#define BIND_WORK_CALLBACKS_H

#include "bind/work/work.h"

// Pops `count` values and runs the callback on them; an error is reported as uncaught. With `once`,
// it is released as soon as it returns.
void native_run(Runtime *rt, lua_State *L, Native *native, int count, bool once);

// Turns what other threads have posted into tasks.
void natives_collect_mail(Runtime *rt, lua_State *L);

#endif
