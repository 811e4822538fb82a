// The library's own error values, and how any error value reads as text.
#ifndef BIND_BASE_ERRORS_H
#define BIND_BASE_ERRORS_H

#include "bind/base/runtime.h"

#define NO_MEMORY "not enough memory"

// Pushes an error table, which reads as "CODE: message".
void push_error(Runtime *rt, lua_State *L, const char *code, const char *message);

// Whether the value at `index` is the reason with which a cancel rejects.
bool is_cancellation(Runtime *rt, lua_State *L, int index);

// Whether it has the metafield __nonfatal.
bool is_nonfatal(Runtime *rt, lua_State *L, int index);

bool is_no_memory(Runtime *rt, lua_State *L, int index);

// A Lua function: value, traceback -> the message and the traceback that the host gets.
int failure_to_text(lua_State *L);

// Pops a failure, and lists it at the end of the traceback below it.
void traceback_add_failure(lua_State *L);

void errors_open(Runtime *rt, lua_State *L);

#endif
