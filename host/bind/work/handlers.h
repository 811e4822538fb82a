// The handlers that loophost.on sets, which are the listeners of a target of their own.
#ifndef BIND_WORK_HANDLERS_H
#define BIND_WORK_HANDLERS_H

#include "bind/work/target.h"

// Pops `count` values and calls the current loop's handlers with them; false if there are none.
// With `reports`, a handler's error is uncaught and the others still run; without, it is raised.
bool handlers_call(Runtime *rt, lua_State *L, const char *event, int count, bool reports);

// Calls the "exit" handlers, once each.
void handlers_exit(Runtime *rt, lua_State *L, int code);

// Takes those that would run now out of their scopes, which a shutdown is about to cancel.
void handlers_keep_exit(Runtime *rt, lua_State *L);

// Has the back end stop watching the signals that have lost their handlers.
void handlers_update_signals(Runtime *rt, lua_State *L);

// Has the back end watch a signal, unless it does. False if it cannot.
bool handlers_watch_signal(Runtime *rt, lua_State *L, const char *name);

// What a script has put in loophost.exitCode, else 0.
int exit_code(Runtime *rt, lua_State *L);

#endif
