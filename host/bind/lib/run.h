// loophost.run, and the options that it shares with scenarios and the driver.
#ifndef BIND_LIB_RUN_H
#define BIND_LIB_RUN_H

#include "bind/base/runtime.h"

typedef struct RunOptions {
    ProfileName profile;
    ClockKind clock;
} RunOptions;

// Each changes the options that the table at `index` names; it may be nil. The first refuses any
// other key.
void check_run_options(lua_State *L, int index, RunOptions *options);
void read_run_options(lua_State *L, int index, RunOptions *options, bool allows_host_clock);

// Switches the profile and the clock. A clock that becomes a simulated one starts at 0.
void apply_run_options(Schedule *schedule, RunOptions options);

// Adds its names to the table on top.
void run_open(Runtime *rt, lua_State *L);

#endif
