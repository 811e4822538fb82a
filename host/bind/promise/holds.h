// What happens to a host's hold, and to its promise if it has one: being wanted, offering a value,
// and ending at once or after a while. The hold's task has the promise, a weak link to it, or nil.
#ifndef BIND_PROMISE_HOLDS_H
#define BIND_PROMISE_HOLDS_H

#include "bind/promise/promise.h"

static inline Native *hold_native(const Runtime *rt, TaskRef hold) {
    return task_of(rt, hold)->data;
}

static inline bool hold_has_promise(const Runtime *rt, TaskRef hold) {
    return !lua_isnil(task_store(rt, hold), task_slot(hold));
}

// Pushes the hold's promise and returns it, or pushes nil. Cannot raise.
Promise *hold_push_promise(Runtime *rt, lua_State *L, TaskRef hold);

// The same, for a caller that has no stack to use.
Promise *hold_promise(Runtime *rt, TaskRef hold);

// Spends the hold's id, and releases its callback. Its promise stays pending, unless a stop waits
// for the hold: that then goes on. Cannot raise, and runs no script.
void hold_end(Runtime *rt, TaskRef hold);

// Has a stop wait for the hold, which must have an extra. Cannot raise.
void hold_claim(Runtime *rt, TaskRef hold);

// Tells the host that the work of a hold that is claimed must end. It ends at once unless it
// lingers, or with `cuts`. The current scope is the hold's.
void hold_ask_to_end(Runtime *rt, lua_State *L, TaskRef hold, bool cuts);

// Has the hold keep the loop alive, unless it is unwanted or the host has said otherwise.
void hold_update_ref(Runtime *rt, TaskRef hold);

// For wants.c, when a host's request has become wanted or unwanted.
void hold_follow_want(Runtime *rt, lua_State *L, int index, Promise *promise);

// Puts a request on the agenda, if it is wanted. Cannot raise.
void hold_offer(Runtime *rt, TaskRef hold);

// The turn of the agenda's ENTRY_OFFER.
void hold_run_turn(Runtime *rt, lua_State *L, Native *native);

// Takes that turn now, if it is the agenda's next.
bool hold_serve_if_next(Runtime *rt, lua_State *L, const Promise *promise);

// Whether the promise is one of lh_lend, whose values wait in it for their hand-over.
bool hold_is_lent(const Runtime *rt, const Promise *promise);

// Makes the hold of the promise at `index` such a one. Pops the pack of its values; `give_back`
// takes the place of the hold's callback.
void hold_lend(Runtime *rt, lua_State *L, int index, Promise *promise, lh_callback give_back);

#endif
