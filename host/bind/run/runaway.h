// The watchdog for a checkpoint that never drains. No one of its jobs runs long, and a budget only
// spreads it over steps, while every other script waits.
#ifndef BIND_RUN_RUNAWAY_H
#define BIND_RUN_RUNAWAY_H

#include "bind/base/runtime.h"

// Before each job of the base loop: stops it if it keeps such a checkpoint going. `is_fresh` says
// that the drive has just begun.
void runaway_watch(Runtime *rt, lua_State *L, bool is_fresh);

// As an interval's callback ends. Until its checkpoint has ended too, a stop counts against it.
void runaway_suspect(Watchdog *watchdog, Task *interval);

// As an abort ends: clears that interval if it has been stopped too often in a row. Says whether to
// report the abort: a runaway is one error, however many jobs are stopped to end it.
bool runaway_judge_abort(Runtime *rt);

#endif
