// Runs a main function, and its loop to the end.
#ifndef BIND_RUN_MAIN_H
#define BIND_RUN_MAIN_H

#include "bind/run/drive.h"

// Drives the current loop, and raises its first failure. Returns what stopped it otherwise.
lh_status drive_or_raise(Runtime *rt, lua_State *L, Limits limits);

// Calls the main function at `index`, unless it is nil, and drives the current loop. Returns the
// count of the function's values, which it pushes, or -1 if the limits ended the drive.
int run_main(Runtime *rt, lua_State *L, int index, Limits limits);

// Raises the loop's first failure, or the abort that is under way.
void raise_if_failed(Runtime *rt, lua_State *L, Loop *loop);

// Reports that the main script with the promise at `index` is still awaiting, if it is.
void report_if_stalled(Runtime *rt, lua_State *L, int index);

#endif
