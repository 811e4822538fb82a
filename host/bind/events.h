// Event targets, and the handlers that loophost.on sets, which are the listeners of one more.
#ifndef BIND_EVENTS_H
#define BIND_EVENTS_H

#include "bind/listener.h"

void target_push_new(Runtime *rt, lua_State *L);

// Adds the listener on top, which stays there. Indices are absolute.
void target_add(lua_State *L, int target, int type);

// Pushes the listeners of a type, removed ones among them, and returns their count.
lua_Integer target_push_listeners(lua_State *L, int target, int type);

bool target_has_listeners(lua_State *L, int target, int type);

// After a walk over `length` listeners: drops those that are removed, if they were most of them.
void target_tidy(lua_State *L, int target, int type, lua_Integer removed, lua_Integer length);

// The tasks. Their values are the top of the stack from `first`.
void run_dispatch(Runtime *rt, lua_State *L, int first);
void run_listener(Runtime *rt, lua_State *L, int first);

// Adds `events` to the table on top.
void events_open(Runtime *rt, lua_State *L);

// handlers.c

// Pops `count` values and calls the current loop's handlers with them; false if there are none.
// With `reports`, a handler's error is uncaught and the others still run; without, it is raised.
bool handlers_call(Runtime *rt, lua_State *L, const char *event, int count, bool reports);

// Calls the "exit" handlers, once each.
void handlers_exit(Runtime *rt, lua_State *L, int code);

// Has the back end stop watching the signals that have lost their handlers.
void handlers_update_signals(Runtime *rt, lua_State *L);

// Adds `on` to the table on top.
void handlers_open(Runtime *rt, lua_State *L);

#endif
