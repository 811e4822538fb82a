// --trace, --compare, --explore and --replay. lua/loophost/views.lua has all but the reruns.
#ifndef CLI_VIEWS_H
#define CLI_VIEWS_H

#include "cli/options.h"

enum { VIEWS_RUN_SCRIPT = -1 };

// Before the script is loaded: if it comes from standard input, keeps its text for the views.
void views_keep_input(const Options *options);

// Returns VIEWS_RUN_SCRIPT, maybe many times over in child processes; or the exit status, when the
// view is complete or the options are wrong. May raise.
int views_start(lua_State *L, const Options *options);

// In place of views_start, for a script that does not compile: a trace's file then tells of that,
// and not of an earlier run. The message is on top, and stays. May raise.
void views_refuse_script(lua_State *L, const Options *options);

// After the script's last callback; `signal` names the one that ends the process, or is NULL. False
// if it has reported a failure.
bool views_finish(lua_State *L, const char *signal, int status);

#endif
