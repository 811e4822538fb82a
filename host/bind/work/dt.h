// The `dt` of frames: the time since the frame before, on the clock of a scope.
#ifndef BIND_WORK_DT_H
#define BIND_WORK_DT_H

#include "bind/work/scope.h"

// That of the frame that began last, in milliseconds.
double scope_dt(const Scope *scope);

// Pushes the time of the running frame, and the scope's dt.
int push_frame_times(lua_State *L, const Scope *scope);

// Comes before any change to a scope's `speed` or `paused`, and after scope_mark_time.
void scope_mark_frame(Scope *scope, Time now);

#endif
