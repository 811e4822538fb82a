// Finds the rejections that nobody handles.
#ifndef BIND_PROMISE_REJECTIONS_H
#define BIND_PROMISE_REJECTIONS_H

#include "bind/promise/promise.h"

void rejection_track(Runtime *rt, lua_State *L, int index, Promise *promise);
void rejection_retract(Runtime *rt, lua_State *L, int index, Promise *promise);

// For a promise whose waiter has been dropped. If it has failed and no script has been told, that
// is an unhandled rejection after all.
void rejection_orphan(Runtime *rt, lua_State *L, int index, Promise *promise);

// Reports it now, unless it has been handled.
void rejection_report(Runtime *rt, lua_State *L, int index, Promise *promise);

void run_rejection_job(Runtime *rt, lua_State *L, Action action, int index);

static inline void promise_mark_handled(Runtime *rt, lua_State *L, int index, Promise *promise) {
    bool was_handled = promise->handled;
    promise->handled = true;
    if (UNLIKELY(promise->state == REJECTED) && (!was_handled || promise->reported))
        rejection_retract(rt, L, index, promise);
}

#endif
