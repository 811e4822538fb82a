// Settles the promises of a scope whose stop is over: see stop_outcome.h.
#include "bind/promise/stop_outcome.h"

#include "bind/base/errors.h"
#include "bind/promise/frame_values.h"
#include "bind/promise/rejections.h"
#include "bind/promise/stop_order.h"
#include "bind/promise/stop_queue.h"
#include "bind/promise/waiters.h"
#include "bind/work/gather.h"
#include "bind/work/uncaught.h"

#define MOST_LISTED 100 // later failures in a traceback
#define MOST_CUT_NAMED 10

// Pushes the value in a slot of the scope at `index`, empties the slot, and returns the type.
static int take_slot(lua_State *L, int index, int slot) {
    int type = lua_getiuservalue(L, index, slot);
    if (type != LUA_TNIL) clear_slot(L, index, slot);
    return type;
}

void stop_pass_failures_on(Runtime *rt, lua_State *L, int index) {
    ((Scope *)lua_touserdata(L, index))->gathers = false;
    if (take_slot(L, index, SCOPE_FAILURES) == LUA_TTABLE)
        failures_report(rt, L, 0);
    else
        lua_pop(L, 1);
}

// Replaces the record on top with its failure.
static void to_failure(lua_State *L) {
    lua_getiuservalue(L, -1, FAILURE_VALUE);
    lua_getiuservalue(L, -2, FAILURE_TRACEBACK);
    lua_remove(L, -3);
}

// Rejects the promise at `index` with the first failure that the scope has gathered, and lists the
// others in its traceback. False if there is none.
static bool reject_with_failures(Runtime *rt, lua_State *L, int index, int scope_index) {
    int list = lua_gettop(L) + 1;
    ((Scope *)lua_touserdata(L, scope_index))->gathers = false;
    if (take_slot(L, scope_index, SCOPE_FAILURES) == LUA_TTABLE) failures_drop_known(L, list);
    lua_Integer count = (lua_Integer)lua_rawlen(L, list);
    for (lua_Integer i = 1; i <= count && i <= 1 + MOST_LISTED; i++) {
        lua_rawgeti(L, list, i);
        to_failure(L);
        if (i > 1) traceback_add_failure(L);
    }
    if (count > 1 + MOST_LISTED) {
        lua_pushfstring(L, "\nand %I more failed", count - 1 - MOST_LISTED);
        lua_concat(L, 2);
    }
    Promise *promise = lua_touserdata(L, index);
    // What ran for those texts may have cancelled the promise's scope.
    promise_catch_up(rt, L, index, promise);
    if (count && (promise->state != PENDING || promise->is_stopped)) {
        lua_settop(L, list);
        failures_report(rt, L, 0);
    } else if (count) {
        promise->role = ROLE_GROUP;
        lua_pushvalue(L, list);
        lua_setiuservalue(L, index, SLOT_SECOND);
        promise_reject(rt, L, index, promise);
    }
    lua_settop(L, list - 1);
    return count > 0;
}

// Settles the promise of a group that had no failure.
static void settle_group(Runtime *rt, lua_State *L, int index, int scope_index) {
    Promise *promise = lua_touserdata(L, index);
    int result_index = lua_gettop(L) + 1;
    take_slot(L, scope_index, SCOPE_RESULT);
    Promise *result = lua_touserdata(L, result_index);
    if (promise->is_stopped) return; // by a finalizer
    clear_slot(L, index, SLOT_SECOND);
    if (take_slot(L, scope_index, SCOPE_REASON) != LUA_TNIL) {
        to_failure(L);
        promise_reject(rt, L, index, promise);
    } else if (!result || result->state == PENDING) {
        promise_cancel(rt, L, index, promise);
    } else if (result->state == REJECTED) {
        promise_take_failure(L, result_index, result);
        promise_reject(rt, L, index, promise);
    } else {
        promise->role = ROLE_NONE;
        promise_resolve(rt, L, index, promise,
                        result->role == ROLE_FRAME
                            ? promise_carry_frame(rt, L, result_index, result, promise)
                            : promise_peek_values(L, result_index, result));
    }
}

void stop_note_cut(Runtime *rt, lua_State *L) {
    int name = lua_gettop(L);
    for (scope_push(rt, L, rt->scope); !lua_isnil(L, name + 1); lua_settop(L, name + 1)) {
        if (lua_getiuservalue(L, name + 1, SCOPE_CUT) == LUA_TTABLE) {
            lua_Integer count = (lua_Integer)lua_rawlen(L, -1);
            lua_pushvalue(L, name);
            if (lua_rawget(L, -2) != LUA_TNIL || count > MOST_CUT_NAMED) break;
            lua_pushvalue(L, name);
            lua_pushboolean(L, true);
            lua_rawset(L, name + 2);
            lua_pushvalue(L, name);
            lua_rawseti(L, name + 2, count + 1);
            break;
        }
        lua_getiuservalue(L, name + 1, SCOPE_PARENT);
        lua_replace(L, name + 1);
    }
    lua_settop(L, name - 1);
}

// Replaces the list of what a grace time has cut short with the failure that says so.
static void to_grace_failure(Runtime *rt, lua_State *L, int scope_index) {
    int list = lua_gettop(L);
    lua_pushliteral(L, "the grace time ran out");
    for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
        lua_pushfstring(L, "%s%s", i == 1 ? " for " : ", ",
                        i > MOST_CUT_NAMED ? "..." : lua_tostring(L, -1));
        lua_remove(L, -2);
        lua_concat(L, 2);
    }
    push_error(rt, L, "ETIMEDOUT", lua_tostring(L, list + 1));
    lua_replace(L, list);
    lua_settop(L, list);
    lua_getiuservalue(L, scope_index, SCOPE_CANCEL_TRACEBACK);
}

// The promise of a cancel belongs to no scope. While its rejection has no handler, it is a member
// of the scope around the cancelled one, so that a group there waits to fail with it.
static void enlist_in_parent(Runtime *rt, lua_State *L, int index, int scope_index) {
    Promise *promise = lua_touserdata(L, index);
    if (promise->state != REJECTED || promise->handled) return;
    lua_getiuservalue(L, scope_index, SCOPE_PARENT);
    Scope *parent = scope_ref_for_task(rt, L);
    if (parent->parent) promise_enlist_in(rt, L, index, promise, parent);
    scope_unref(rt, parent);
}

void stop_conclude(Runtime *rt, lua_State *L, int index) {
    Scope *scope = lua_touserdata(L, index);
    if (scope->is_ending) return; // a stop further out has reached it, and will come here again
    int group_index = lua_gettop(L) + 1, ended_index = group_index + 1;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    take_slot(L, index, SCOPE_PROMISE);
    take_slot(L, index, SCOPE_ENDED);
    const Promise *group = lua_touserdata(L, group_index);
    Promise *ended = lua_touserdata(L, ended_index);
    if (group && group->state == PENDING && !group->is_stopped) {
        if (!reject_with_failures(rt, L, group_index, index))
            settle_group(rt, L, group_index, index);
    } else if (ended && scope->gathers) {
        // A waiter that has timed out or lost a race handles nothing. If the caller has been
        // stopped too, the failures pass outward.
        ended->handled = promise_has_waiter(L, ended_index, ended, false);
        if (ended->handled || !scope_is_cancelled(scope->parent))
            reject_with_failures(rt, L, ended_index, index);
    }
    lua_settop(L, ended_index);
    stop_pass_failures_on(rt, L, index);
    if (take_slot(L, index, SCOPE_CUT) != LUA_TNIL) {
        to_grace_failure(rt, L, index);
        if (ended) {
            promise_reject(rt, L, ended_index, ended);
        } else {
            lua_pushvalue(L, index);
            report_uncaught_in(rt, L);
        }
    } else if (ended) {
        promise_resolve(rt, L, ended_index, ended, 0);
    }
    if (ended) enlist_in_parent(rt, L, ended_index, index);
    lua_settop(L, group_index - 1);
}

void stop_is_over(Runtime *rt, lua_State *L, Scope *scope) {
    int index = lua_gettop(L) + 1;
    scope_push(rt, L, scope);
    lua_getiuservalue(L, index, SCOPE_PROMISE);
    lua_getiuservalue(L, index, SCOPE_ENDED);
    const Promise *group = lua_touserdata(L, -2), *ended = lua_touserdata(L, -1);
    if (group && group->is_stopped && group->member) stop_queue_add(rt, group->member);
    if (ended) stop_unblock(rt, L, ended);
    // A microtask that the stop has dropped may have carried a failure. That comes to light when
    // the driver gets to it, so the promise settles behind the microtasks that are queued.
    Loop *loop = scope->loop;
    if (scope->gathers && ring_count(&loop->schedule.rings[QUEUE_MICROTASKS]) &&
        !loop->root.cancelled) {
        lua_pushvalue(L, index);
        microjob_add(rt, L, &loop->root, QUEUE_MICROTASKS, ACTION_CONCLUDE, 1, 0);
    } else if (group || ended || scope->is_expired) {
        stop_conclude(rt, L, index);
    }
    lua_settop(L, index - 1);
}
