// Warms the cache for work that is about to run. Nothing here raises, or changes what will happen.
#ifndef BIND_PROMISE_PREFETCH_H
#define BIND_PROMISE_PREFETCH_H

#include "bind/base/runtime.h"

// With what they will run, this many tasks outgrow the nearer caches.
#define MANY_TASKS 2048

// For the timers of its delay that follow one which has just been taken. Pass the result of the
// call before as `ahead`, or 0.
TaskRef prefetch_timers(const Runtime *rt, const Task *taken, TaskRef ahead);

// For these elements of the table of waiters on top.
void prefetch_waiters(lua_State *L, lua_Integer first, lua_Integer last);

#endif
