// Tells a target's listeners of an event.
#ifndef BIND_WORK_DISPATCH_H
#define BIND_WORK_DISPATCH_H

#include "bind/work/target.h"

// Tells each listener of the values from `first` to the top: at once, or as the next tasks.
void target_dispatch(Runtime *rt, lua_State *L, int target, int type, int first, bool as_tasks);

// The task of one listener. Its values are the top of the stack from `first`.
void run_listener(Runtime *rt, lua_State *L, int first);

#endif
