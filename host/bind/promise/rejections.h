// Finds the rejections that nobody handles.
#ifndef BIND_PROMISE_REJECTIONS_H
#define BIND_PROMISE_REJECTIONS_H

#include "bind/promise/promise.h"

// For a promise that has just been rejected with no handler.
void rejection_track(Runtime *rt, lua_State *L, int index, Promise *promise);

// For one that gets its first handler after that.
void rejection_retract(Runtime *rt, lua_State *L, int index, Promise *promise);

// For a promise that a stop of `scope` has reached, or whose waiter it has dropped. If it has
// failed and no script has been told, the stop's promise gets the failure, or else it is unhandled.
void rejection_orphan(Runtime *rt, lua_State *L, int index, Promise *promise, Scope *scope);

// For a list of the records of work/gather.h: removes repeats of one error, and those that a script
// has been given meanwhile.
void failures_drop_known(lua_State *L, int list);

// Pops such a list, and reports each failure in the scope where it arose: as an unhandled rejection
// of the promise at `promise_index`, or with 0 as an uncaught error.
void failures_report(Runtime *rt, lua_State *L, int promise_index);

// Reports it now, unless it has been handled.
void rejection_report(Runtime *rt, lua_State *L, int index, Promise *promise);

// The jobs from ACTION_NOTICE to ACTION_HANDLED.
void run_rejection_job(Runtime *rt, lua_State *L, Action action, int index);

static inline void promise_mark_handled(Runtime *rt, lua_State *L, int index, Promise *promise) {
    bool was_handled = promise->handled;
    promise->handled = true;
    if (UNLIKELY(promise->state == REJECTED) && (!was_handled || promise->reported))
        rejection_retract(rt, L, index, promise);
}

#endif
