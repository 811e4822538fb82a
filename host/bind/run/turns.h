// Runs the agenda of work/agenda.h.
#ifndef BIND_RUN_TURNS_H
#define BIND_RUN_TURNS_H

#include "bind/base/runtime.h"

// The job of ACTION_AGENDA: goes on with the stops, settles the doubts, and takes one turn.
void run_agenda(Runtime *rt, lua_State *L);

#endif
