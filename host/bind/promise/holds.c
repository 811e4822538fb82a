// The life of a host's hold: see holds.h.
#include "bind/promise/holds.h"

#include "bind/base/traceback.h"
#include "bind/promise/requests.h"
#include "bind/promise/stop_queue.h"
#include "bind/promise/waiters.h"
#include "bind/promise/weak_link.h"
#include "bind/work/agenda.h"
#include "bind/work/callbacks.h"

// Marks the hold of lh_lend.
static const lh_request lent_request = {NULL, NULL};

Promise *hold_push_promise(Runtime *rt, lua_State *L, TaskRef hold) {
    task_push_value(rt, L, hold);
    return weak_link_follow(L);
}

Promise *hold_promise(Runtime *rt, TaskRef hold) {
    Promise *promise = hold_push_promise(rt, rt->shelf, hold);
    lua_pop(rt->shelf, 1);
    return promise;
}

// ---- Ending ----

void hold_end(Runtime *rt, TaskRef hold) {
    Promise *promise = hold_promise(rt, hold);
    if (promise) promise->hold = 0;
    if (!is_claimed(rt, hold)) {
        if (promise) promise->role = ROLE_NONE;
        task_drop(rt, hold);
        return;
    }
    // The task lives on as the promise's member, so that the stop goes on with no allocation.
    Task *task = task_of(rt, hold);
    if (UNLIKELY(rt->observer)) task_note(rt, hold, NOTE_DROPPED);
    task_set_keeps_alive(rt, hold, false);
    ids_remove(&rt->ids, &rt->tasks, task);
    if (promise) promise->member = hold;
    stop_queue_add(rt, hold);
    agenda_wake(rt, task_scope(rt, hold)->loop);
    hold_release(rt, task);
}

void hold_claim(Runtime *rt, TaskRef hold) {
    Promise *promise = hold_push_promise(rt, rt->shelf, hold);
    task_set_values(task_store(rt, hold), rt->shelf, hold, false); // no weak link from here on
    if (promise) promise->is_stopped = true;
    line_leave(&hold_native(rt, hold)->offer);
    stop_claim(rt, hold);
}

// Pushes the line that has made the current scope end, as text for the host's errors, or nil.
static void push_stop_place(Runtime *rt, lua_State *L) {
    const Scope *scope = rt->scope;
    while (scope->cancelled && scope->parent && !scope->line) scope = scope->parent;
    if (!scope->cancelled || !scope->line) {
        lua_pushnil(L);
        return;
    }
    scope_push(rt, L, scope);
    lua_getiuservalue(L, -1, SCOPE_SOURCE);
    lua_pushfstring(L, "the %s at %s:%d", scope->group == scope ? "group" : "cancel",
                    lua_tostring(L, -1), scope->line);
    lua_replace(L, -3);
    lua_pop(L, 1);
}

void hold_ask_to_end(Runtime *rt, lua_State *L, TaskRef hold, bool cuts) {
    Native *native = hold_native(rt, hold);
    int top = lua_gettop(L);
    lh_id id = (lh_id)task_of(rt, hold)->id;
    if (native->is_ending) {
        if (cuts) hold_end(rt, hold);
        return;
    }
    if (native->request == &lent_request) {
        hold_push_promise(rt, L, hold);
        lua_getiuservalue(L, -1, SLOT_ROLE);
        clear_slot(L, top + 1, SLOT_ROLE);
        unpack_values(L);
        lua_rotate(L, top + 1, -2); // the promise, and the pack's first value, which only fills it
        lua_pop(L, 2);
    } else if (native->callback.run) {
        push_stop_place(rt, L);
    }
    if (hold_find(rt, id) && !native->is_ending) { // unless a finalizer has seen to it
        native->is_ending = true;
        bool was_running = native->is_running;
        native->is_running = true; // puts off its release until it has been told
        if (cuts || !native->lingers)
            hold_end(rt, hold);
        else
            task_set_keeps_alive(rt, hold, true);
        native->is_running = was_running;
        native_run(rt, L, native, lua_gettop(L) - top, false);
    }
    lua_settop(L, top);
}

// ---- Requests ----

void hold_update_ref(Runtime *rt, TaskRef hold) {
    const Native *native = hold_native(rt, hold);
    const Promise *promise = native->request ? hold_promise(rt, hold) : NULL;
    bool is_idle =
        native->is_unrefed || (promise && promise->is_unwanted) || native->request == &lent_request;
    task_set_keeps_alive(rt, hold, native->is_ending || !is_idle);
}

// The promise, which is garbage.
static int let_go(lua_State *L) {
    const Promise *promise = lua_touserdata(L, 1);
    if (promise->role == ROLE_HOST && promise->hold && !promise->is_stopped)
        hold_end(promise_runtime(promise), promise->hold);
    return 0;
}

void hold_follow_want(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (!promise->hold || !hold_native(rt, promise->hold)->request) return;
    // Lent values must go back at a cancel, so the scope keeps them.
    if (promise->is_unwanted && !hold_is_lent(rt, promise))
        weak_link_push(rt, L, index, let_go);
    else
        lua_pushvalue(L, index);
    if (promise->role != ROLE_HOST || promise->is_stopped) { // by a finalizer
        lua_pop(L, 1);
        return;
    }
    TaskRef hold = promise->hold;
    Native *native = hold_native(rt, hold);
    task_set_values(task_store(rt, hold), L, hold, false);
    line_leave(&native->offer);
    hold_update_ref(rt, hold);
    if (native->request == &lent_request) hold_offer(rt, hold);
    if (!native->request->on_wanted) return;
    host_call_begin(&rt->host);
    native->request->on_wanted(native->callback.data, !promise->is_unwanted);
    host_call_end(rt);
}

void hold_offer(Runtime *rt, TaskRef hold) {
    Native *native = hold_native(rt, hold);
    const Promise *promise = hold_promise(rt, hold);
    if (promise && !promise->is_unwanted && !promise->is_stopped && !native->offer.link)
        agenda_add(rt, task_scope(rt, hold)->loop, &native->offer, ENTRY_OFFER, TURN_HAND_OVER,
                   native->age);
}

// The hold's promise, which gets the values that were lent to it.
static int deliver_lent(lua_State *L) {
    Promise *promise = lua_touserdata(L, 1);
    Runtime *rt = promise_runtime(promise);
    lua_getiuservalue(L, 1, SLOT_ROLE);
    int count = unpack_values(L) - 1;
    hold_end(rt, promise->hold);
    arrival_begin(rt, L, 3);
    promise_resolve(rt, L, 1, promise, count);
    return 0;
}

// runtime, Native
static int run_turn_inside(lua_State *L) {
    Native *native = lua_touserdata(L, 2);
    native_run_other(lua_touserdata(L, 1), L, native, native->request->take, 0);
    return 0;
}

void hold_run_turn(Runtime *rt, lua_State *L, Native *native) {
    line_leave(&native->offer);
    if (native->request == &lent_request) {
        lua_pushcfunction(L, deliver_lent);
        hold_push_promise(rt, L, native->hold);
        lua_call(L, 1, 0);
        return;
    }
    // What the host makes for the request, such as an error's report, belongs to its scope.
    Scope *scope = task_scope(rt, native->hold);
    if (scope == rt->scope) {
        native_run_other(rt, L, native, native->request->take, 0);
        return;
    }
    lua_pushcfunction(L, run_turn_inside);
    lua_pushlightuserdata(L, rt);
    lua_pushlightuserdata(L, native);
    scope_push(rt, L, scope);
    scope_run(rt, L, 2, 0);
}

bool hold_serve_if_next(Runtime *rt, lua_State *L, const Promise *promise) {
    Native *native = promise->hold ? hold_native(rt, promise->hold) : NULL;
    if (!native || rt->doubt_count || current_loop(rt)->agenda.first != &native->offer)
        return false;
    hold_run_turn(rt, L, native);
    return true;
}

bool hold_is_lent(const Runtime *rt, const Promise *promise) {
    return promise->role == ROLE_HOST && promise->hold && !promise->is_stopped &&
           hold_native(rt, promise->hold)->request == &lent_request;
}

void hold_lend(Runtime *rt, lua_State *L, int index, Promise *promise, lh_callback give_back) {
    Native *native = hold_native(rt, promise->hold);
    lh_callback old = native->callback;
    lua_setiuservalue(L, index, SLOT_ROLE);
    native->callback = give_back;
    native->request = &lent_request;
    native->lingers = false;
    // For the host the id is spent, so the hold gets another.
    Task *task = task_of(rt, promise->hold);
    ids_remove(&rt->ids, &rt->tasks, task);
    task_identify(rt, promise->hold);
    hold_update_ref(rt, promise->hold);
    // Unlike a request, it takes nothing until something waits for it.
    promise->has_unlinked_waiters = promise->asks = promise->is_unwanted = true;
    if (old.release) old.release(old.data);
    if (promise->handled) promise_doubt(rt, L, index, promise);
}
