// Cancels a scope's work.
//
// Most of it goes at once. An async function with an open defer, and whatever awaits that function,
// is doomed instead: the scope lingers, and these are unwound one at a time, the newest first, each
// when the clean-up before it has ended. The scope's holds go last, so that clean-up can still use
// them.
#ifndef BIND_PROMISE_CANCEL_H
#define BIND_PROMISE_CANCEL_H

#include "bind/promise/promise.h"

// Needs activation_check. False leaves a failure, and part of the work. The root of a loop waits
// for no clean-up.
bool scope_cancel(Runtime *rt, lua_State *L, Scope *scope);

// As scope:cancel(), for the scope at `index`. Raises what scope_cancel leaves.
void scope_cancel_at(Runtime *rt, lua_State *L, int index);

// Goes on with a cancel that lingers. Raises likewise.
void scope_continue_cancel(Runtime *rt, lua_State *L, Scope *scope);

// Where the cancel of a scope that lingers begins.
static inline Scope *outermost_lingering(Scope *scope) {
    while (scope->parent->lingers) scope = scope->parent;
    return scope;
}

// Appends to the table at `list` the shields that hold that cancel up.
void scope_list_shields(Runtime *rt, lua_State *L, const Scope *scope, int list);

// The shield whose clean-up the async function awaits, or NULL.
Scope *awaited_shield(Runtime *rt, lua_State *L, Promise *function);

// Gives a doomed promise its turn now. False if its function is running.
bool promise_unwind_now(Runtime *rt, lua_State *L, int index, Promise *promise);

// Sees to it that the `finally` handler of the promise at `index` runs if its scope is cancelled.
void scope_keep_finally(Runtime *rt, lua_State *L, int index, Promise *promise);

// Ends a hold whose work is no longer wanted, and tells the host. Its promise, if any, is rejected.
void hold_cancel(Runtime *rt, lua_State *L, TaskRef hold);

static inline bool hold_has_promise(const Runtime *rt, TaskRef hold) {
    return lua_isuserdata(task_store(rt, hold), task_slot(hold));
}

// Cancels one promise, with the work that only it stands for.
void promise_withdraw(Runtime *rt, lua_State *L, int index, Promise *promise);

// For a microjob that will never run, whose values are on the stack from `first`.
void microjob_abandon(Runtime *rt, lua_State *L, Action action, int first);

#endif
