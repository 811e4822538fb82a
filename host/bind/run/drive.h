// Runs what the schedule says is next. Every step, run and scenario goes through here.
#ifndef BIND_RUN_DRIVE_H
#define BIND_RUN_DRIVE_H

#include "bind/run/wait.h"

// Cannot raise; L needs LUA_MINSTACK free slots. LH_ERROR means that the loop has a failure.
lh_status drive(Runtime *rt, lua_State *L, Loop *loop, Limits limits);

#endif
