// An error value reaches scripts unchanged, so the place where it was raised travels beside it. A
// "failure" is that pair on the stack: the value, then its traceback, which is a string or nil.
#ifndef BIND_BASE_TRACEBACK_H
#define BIND_BASE_TRACEBACK_H

#include "bind/base/runtime.h"

// Pushes onto L the calls of `thread` from `level` outward, each as "\n\tfile:line: in ...".
void traceback_push(lua_State *L, lua_State *thread, int level);

// Pushes the traceback of the one line that called the running C function.
void traceback_push_caller(lua_State *L, const char *remark);

// The same in two steps, of which the first costs far less: it pushes the name of the caller's
// source, or nil, and returns the line.
int traceback_push_source(lua_State *L);
void traceback_push_line(lua_State *L, const char *source, int line, const char *remark);

// For a message handler: pushes the traceback of the error that is being raised.
void traceback_push_raised(lua_State *L);

// Raises the failure on top from a C function, which keeps its traceback. With `awaited`, the calls
// that it now passes through are added.
_Noreturn void raise_failure(lua_State *L, bool awaited);

// The message handler that call_under needs.
int traceback_handler(lua_State *L);

bool call_failed(Runtime *rt, lua_State *L, int status, int tracebacks_before);

// As lua_pcall with traceback_handler at `handler`, but false leaves a failure.
static inline bool call_under(Runtime *rt, lua_State *L, int count, int results, int handler) {
    int tracebacks_before = rt->tracebacks_in_flight;
    int status = lua_pcall(L, count, results, handler);
    if (LIKELY(status == LUA_OK && rt->tracebacks_in_flight == tracebacks_before)) return true;
    return !call_failed(rt, L, status, tracebacks_before);
}

// The same, for a caller that has no handler on its stack.
bool call_guarded(Runtime *rt, lua_State *L, int count, int results);

// Calls its first argument with the others. A traceback names no function outside this call.
int traceback_boundary(lua_State *L);

// Replaces the traceback on top with the text that the host gets.
void traceback_to_text(lua_State *L);

// The count of calls on a thread that has at least one.
int stack_depth(lua_State *thread);

// Finds the innermost call of a Lua function, behind the C function that is running or has yielded.
bool find_script_line(lua_State *thread, lua_Debug *call);

// Raises the message on top, as an error of that line.
_Noreturn void raise_at_script_line(lua_State *L);

#endif
