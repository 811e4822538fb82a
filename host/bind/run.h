// Running a loop to its end from Lua.
#ifndef BIND_RUN_H
#define BIND_RUN_H

#include "bind/drive.h"

typedef struct RunOptions {
    ProfileName profile;
    ClockKind clock;
} RunOptions;

// Changes the options that the table at `index` names; it may be nil.
void check_run_options(lua_State *L, int index, RunOptions *options);

// Drives the current loop, and raises its first failure. Returns what stopped it otherwise.
lh_status drive_or_raise(Runtime *rt, lua_State *L, Limits limits);

// Calls the main function at `index`, unless it is nil, and drives the current loop. Returns the
// count of the function's values, which it pushes, or -1 if the limits ended the drive.
int run_main(Runtime *rt, lua_State *L, int index, Limits limits);

// The part of loophost.run that is protected. It takes main and the runtime.
int run_to_end(lua_State *L);

#endif
