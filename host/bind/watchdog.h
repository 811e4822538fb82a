// Stops a script from outside, for the watchdog and for lh_interrupt. Once rt->abort is set, a
// count hook raises at every instruction, so no pcall can hold on; the outermost entry then reports
// it.
#ifndef BIND_WATCHDOG_H
#define BIND_WATCHDOG_H

#include "bind/runtime.h"

void watchdog_start(Runtime *rt, double limit_ms);
void watchdog_stop(Runtime *rt);

// Aborts any job that runs on L, or is started from it, and takes more processor time than `limit`;
// 0 is none. Returns the limit before.
Time watchdog_limit_scenario(Runtime *rt, lua_State *L, Time limit);

// If that abort is under way, ends it and pushes the trace of where the job was.
bool watchdog_take_scenario_abort(Runtime *rt, lua_State *L);

// Makes the next instruction of `thread` ask whether to stop. Safe in a signal handler.
void watchdog_alert(lua_State *thread);

// For a C function that takes long: raises if the script must stop.
void watchdog_check(Runtime *rt, lua_State *L);

// Raises the error of the abort that is under way.
_Noreturn void raise_abort(Runtime *rt, lua_State *L);

// Turns an interrupt that found no running script into an abort.
void abort_if_interrupted(Runtime *rt);

// Reports an abort that has unwound, and ends it. Cannot raise.
void abort_finish(Runtime *rt, lua_State *L);

#endif
