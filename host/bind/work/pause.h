// Pauses a scope. Its timers are frozen at once; other work is parked when its turn comes.
#ifndef BIND_WORK_PAUSE_H
#define BIND_WORK_PAUSE_H

#include "bind/work/work.h"

void scope_pause(Runtime *rt, Scope *scope);
void scope_resume(Runtime *rt, lua_State *L, Scope *scope);

// Pops the values of a job that may not run now, and keeps it for `resume` unless it is cancelled.
void scope_park(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count);

#endif
