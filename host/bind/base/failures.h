// Where an error goes once no script will take it: to the host's callback, or to the loop's queue
// of failures, from which a step returns it or `run` raises it.
#ifndef BIND_BASE_FAILURES_H
#define BIND_BASE_FAILURES_H

#include "bind/base/runtime.h"

// Added to a kind if the failure stops even a profile that would go on.
#define ALWAYS_FATAL 0x100

// Pops a failure (traceback.h), and gives no handler a say. It counts as the current scope's.
// `kind` is an lh_error_kind.
void report_directly(Runtime *rt, lua_State *L, int kind);

// For work that was lost where no error can be raised. It allocates nothing.
void report_no_memory(Runtime *rt);

// Pops a failure that came after its promise was resolved, and so has nowhere to go. If memory ran
// out, that may have been in the middle of resolving, and it is reported all the same.
void ignore_failure(Runtime *rt, lua_State *L);

// The current loop, or the base loop if that was a scenario's and is gone.
Loop *failing_loop(Runtime *rt);

static inline bool has_failure(const Loop *loop) {
    return loop->failure_count || loop->out_of_memory;
}

// Pushes the loop's oldest failure, and returns its kind.
lh_error_kind failure_take(Runtime *rt, lua_State *L, Loop *loop);

// Moves the base loop's oldest failure to rt->host.last_error. Cannot raise.
void failure_publish(Runtime *rt, lua_State *L);

#endif
