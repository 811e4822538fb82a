// Finds the promises of a cancelled scope that must wait for deferred clean-up: see cancel.h.
#ifndef BIND_PROMISE_DOOM_H
#define BIND_PROMISE_DOOM_H

#include "bind/promise/promise.h"

static inline Promise *member_promise(const Runtime *rt, TaskRef ref) {
    return task_of(rt, ref)->kind == TASK_MEMBER
               ? lua_touserdata(task_store(rt, ref), task_slot(ref))
               : NULL;
}

// Dooms the functions that have a defer open, and whatever waits for them: a caller must not close
// what its callee's clean-up may use. SHELF_WAITS then leads from each waiter to its callees.
void doom_callers(Runtime *rt, lua_State *L, Scope *scope);

#endif
