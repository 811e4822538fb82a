// What becomes of an error that no script caught: a handler set with `on`, the host's callback, or
// the loop's queue of failures, from which a step returns it or `run` raises it.
#ifndef BIND_FAILURE_H
#define BIND_FAILURE_H

#include "bind/runtime.h"

// Each pops a failure (traceback.h). Only the first can raise; the last gives no handler a say.
void report_uncaught(Runtime *rt, lua_State *L);
void report_uncaught_now(Runtime *rt, lua_State *L);
void report_unhandled(Runtime *rt, lua_State *L, int promise_index);
void report_directly(Runtime *rt, lua_State *L, lh_error_kind kind);

// For work that was lost where no error can be raised. It allocates nothing.
void report_no_memory(Runtime *rt);

// Pops a failure that came after its promise was resolved, and so has nowhere to go. If memory ran
// out, that may have been in the middle of resolving, and it is reported all the same.
void ignore_failure(Runtime *rt, lua_State *L);

// Reports that the main script with the promise at `index` is still awaiting, if it is.
void report_if_stalled(Runtime *rt, lua_State *L, int index);

static inline bool has_failure(const Loop *loop) {
    return loop->failure_count || loop->out_of_memory;
}

// Pushes the loop's oldest failure, and returns its kind.
lh_error_kind failure_take(Runtime *rt, lua_State *L, Loop *loop);

// Moves the base loop's oldest failure to rt->last_error. Cannot raise.
void failure_publish(Runtime *rt, lua_State *L);

// Replaces the trace on top with the text that the host gets.
void trace_to_text(lua_State *L);

// Pushes an error table, which reads as "CODE: message".
void push_error(Runtime *rt, lua_State *L, const char *code, const char *message);

void failures_open(Runtime *rt, lua_State *L);

#endif
