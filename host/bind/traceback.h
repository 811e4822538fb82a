// An error value reaches scripts unchanged, so the place where it was raised travels beside it. A
// "failure" is that pair on the stack: the value, then its trace, which is a string or nil.
#ifndef BIND_TRACEBACK_H
#define BIND_TRACEBACK_H

#include "bind/runtime.h"

// Pushes onto L the calls of `thread` from `level` outward, each as "\n\tfile:line: in ...".
void trace_push(lua_State *L, lua_State *thread, int level);

// Pushes the trace of the one line that called the running C function.
void trace_push_caller(lua_State *L, const char *remark);

// The same in two steps, of which the first costs far less: it pushes the name of the caller's
// source, or nil, and returns the line.
int trace_push_source(lua_State *L);
void trace_push_line(lua_State *L, const char *source, int line, const char *remark);

// For a message handler: pushes the trace of the error that is being raised.
void trace_push_raised(lua_State *L);

// Raises the failure on top from a C function, which keeps its trace. With `awaited`, the calls
// that it now passes through are added.
_Noreturn void raise_failure(lua_State *L, bool awaited);

// The message handler that call_under needs.
int trace_handler(lua_State *L);

bool call_failed(Runtime *rt, lua_State *L, int status, int traces_before);

// As lua_pcall with trace_handler at `handler`, but false leaves a failure.
static inline bool call_under(Runtime *rt, lua_State *L, int count, int results, int handler) {
    int traces_before = rt->traces_in_flight;
    int status = lua_pcall(L, count, results, handler);
    if (LIKELY(status == LUA_OK && rt->traces_in_flight == traces_before)) return true;
    return !call_failed(rt, L, status, traces_before);
}

// The same, for a caller that has no handler on its stack.
bool call_traced(Runtime *rt, lua_State *L, int count, int results);

#endif
