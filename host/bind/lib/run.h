// loophost.run.
#ifndef BIND_LIB_RUN_H
#define BIND_LIB_RUN_H

#include "bind/base/runtime.h"

typedef struct RunOptions {
    ProfileName profile;
    ClockKind clock;
} RunOptions;

// Changes the options that the table at `index` names; it may be nil.
void check_run_options(lua_State *L, int index, RunOptions *options);

// Adds its names to the table on top.
void run_open(Runtime *rt, lua_State *L);

#endif
