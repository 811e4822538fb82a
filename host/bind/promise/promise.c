// Settles promises, and wakes what waits for them: see promise.h.
#include "bind/promise/promise.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/rejections.h"
#include "bind/promise/waiters.h"
#include "bind/work/gather.h"
#include "bind/work/uncaught.h"

// As microjob_add, for a microtask in the scope of the promise at `index`.
ALWAYS_INLINE void add_job(Runtime *rt, lua_State *L, int index, const Promise *promise,
                           Action action, int count) {
    // The current scope has a reference, and so has a member's until a stop.
    if (LIKELY(!promise->scoped) || promise->extras->scope == rt->scope ||
        (promise->member && !promise->is_stopped)) {
        microjob_add(rt, L, promise_scope(rt, promise), QUEUE_MICROTASKS, action, count,
                     promise->origin);
        return;
    }
    lua_getiuservalue(L, index, SLOT_SCOPE);
    Scope *scope = scope_ref_for_microjob(rt, L, QUEUE_MICROTASKS, count);
    microjob_add(rt, L, scope, QUEUE_MICROTASKS, action, count, promise->origin);
    scope_unref(rt, scope);
}

// Needs room in the pool. False if memory ran out.
static bool add_member(Runtime *rt, lua_State *L, int index, Promise *promise, Scope *scope) {
    bool is_done = promise->state != PENDING && (promise->state == FULFILLED || promise->handled);
    // A stop finds the promise of a host through its hold.
    if (is_done || promise->member || scope->cancelled || promise->role == ROLE_HOST) return true;
    lua_pushvalue(L, index);
    promise->member = task_new_quietly(rt, L, scope, TASK_MEMBER, ACTION_NONE);
    return promise->member != 0;
}

void promise_enlist_in(Runtime *rt, lua_State *L, int index, Promise *promise, Scope *scope) {
    tasks_make_room(rt, L, 1);
    if (UNLIKELY(!add_member(rt, L, index, promise, scope))) raise_no_memory(L);
}

void promise_enlist(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise_scope(rt, promise) == rt->scope) {
        promise_enlist_in(rt, L, index, promise, rt->scope);
        return;
    }
    lua_getiuservalue(L, index, SLOT_SCOPE);
    Scope *scope = scope_ref_for_task(rt, L);
    bool succeeded = add_member(rt, L, index, promise, scope);
    scope_unref(rt, scope);
    if (UNLIKELY(!succeeded)) raise_no_memory(L);
}

void promise_enlist_idly(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_enlist(rt, L, index, promise);
    if (promise->member && !promise->is_stopped) task_set_idle(rt, promise->member, true);
}

// The microtask of an element that Promise.all is not the last to need would only write down its
// value, which nobody can see. So that is done at once. The combinator's promise is on top.
static bool record_at_once(Runtime *rt, lua_State *L, int source_index, const Promise *source,
                           Promise *whole) {
    bool is_last = --combination(whole)->linked == 0;
    if (is_last || whole->role != ROLE_ALL || whole->state != PENDING ||
        source->state != FULFILLED || source->arity > ARITY_ONE || whole->asks)
        return false;
    lua_getiuservalue(L, -1, SLOT_ROLE);
    lua_getiuservalue(L, source_index, SLOT_RESULT);
    list_store(rt, L, lua_gettop(L) - 1, source->place, combination(whole)->length);
    whole->missing--;
    lua_pop(L, 2);
    return true;
}

// Pops the waiter. An async function has what it awaits on its own stack.
ALWAYS_INLINE void wake(Runtime *rt, lua_State *L, int source_index, const Promise *source,
                        Promise *waiter) {
    if (waiter->role == ROLE_ASYNC) {
        add_job(rt, L, -1, waiter, ACTION_RESUME, 1);
    } else if (!is_combinator(waiter->role) ||
               !record_at_once(rt, L, source_index, source, waiter)) {
        lua_pushvalue(L, source_index);
        add_job(rt, L, -2, waiter, ACTION_REACT, 2);
    }
}

void promise_wake(Runtime *rt, lua_State *L, int source_index) {
    wake(rt, L, source_index, lua_touserdata(L, source_index), lua_touserdata(L, -1));
}

// Pops the table of waiters.
static void wake_all(Runtime *rt, lua_State *L, int source_index, const Promise *source) {
    if (UNLIKELY(source->asks)) waiters_doubt_sources(rt, L); // it waits for them no more
    for (lua_Integer i = FIRST_WAITER; lua_rawgeti(L, -1, i) != LUA_TNIL; i++)
        wake(rt, L, source_index, source, lua_touserdata(L, -1));
    lua_pop(L, 2);
}

// Pops the result of a pending promise, and below that its traceback or the first of its pair.
// Nothing else writes a promise's state or its result, so one that has settled never changes.
ALWAYS_INLINE void settle(Runtime *rt, lua_State *L, int index, Promise *promise,
                          PromiseState state, Arity arity) {
    REQUIRE(promise->state == PENDING);
    Arity waiters = promise->arity;
    promise->state = (uint8_t)state;
    promise->arity = (uint8_t)arity;
    lua_setiuservalue(L, index, SLOT_RESULT);
    if (waiters != ARITY_NONE) lua_getiuservalue(L, index, SLOT_WAITERS);
    if (state == REJECTED || UNLIKELY(arity == ARITY_PAIR)) {
        if (waiters != ARITY_NONE) lua_insert(L, -2);
        lua_setiuservalue(L, index, SLOT_TRACEBACK);
    } else if (waiters != ARITY_NONE) {
        clear_slot(L, index, SLOT_WAITERS);
    }
    promise_seal(L, index, promise);
    promise_leave_scope(rt, promise);
    if (waiters == ARITY_MANY) wake_all(rt, L, index, promise);
    if (waiters == ARITY_ONE) wake(rt, L, index, promise, lua_touserdata(L, -1));
}

// Pops a traceback and a reason.
static void settle_rejected(Runtime *rt, lua_State *L, int index, Promise *promise) {
    settle(rt, L, index, promise, REJECTED, ARITY_ONE);
}

void promise_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->state != PENDING) return;
    lua_getiuservalue(L, index, SLOT_SCOPE);
    scope_to_cancel_traceback(L);
    shelf_push(rt, L, SHELF_CANCELLATION);
    settle_rejected(rt, L, index, promise);
}

// A promise that a stop has reached is left to that stop, which may have clean-up to run first.
static inline bool can_settle(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_catch_up(rt, L, index, promise);
    return promise->state == PENDING && LIKELY(!promise->is_stopped);
}

// Whether the waiter on top was still waiting when its scope was cancelled.
static bool is_cut_off(Runtime *rt, lua_State *L) {
    const Promise *waiter = lua_touserdata(L, -1);
    if (waiter->role == ROLE_ELEMENT && waiter->state == PENDING) {
        lua_getiuservalue(L, -1, SLOT_ROLE);
        lua_replace(L, -2);
        waiter = lua_touserdata(L, -1);
    }
    if (is_combinator(waiter->role) && waiter->locked) return false;
    if (waiter->state == PENDING) return waiter->is_stopped || promise_is_cancelled(waiter);
    lua_getiuservalue(L, -1, SLOT_RESULT);
    lua_replace(L, -2);
    return is_cancellation(rt, L, -1);
}

// A waiter that was cancelled handles nothing. The failure is on top.
static bool has_lost_its_waiters(Runtime *rt, lua_State *L, int index, const Promise *promise) {
    bool is_lost = promise->handled && promise->arity != ARITY_NONE;
    for (lua_Integer at = 0; is_lost && (at = promise_next_waiter(L, index, promise, at));
         lua_pop(L, 1))
        is_lost = is_cut_off(rt, L);
    return is_lost && !promise->seen && !is_given_up(L, -2);
}

void promise_reject(Runtime *rt, lua_State *L, int index, Promise *promise) {
    bool is_lost = UNLIKELY(rt->has_cancelled) && has_lost_its_waiters(rt, L, index, promise);
    if (!can_settle(rt, L, index, promise)) {
        lua_pop(L, 2);
        return;
    }
    if (UNLIKELY(rt->observer)) observer_tell(rt, (Note){NOTE_FAILED, .L = L, .promise = promise});
    if (is_lost) promise->handled = false;
    lua_insert(L, -2);
    settle_rejected(rt, L, index, promise);
    if (!promise->handled) rejection_track(rt, L, index, promise);
}

void promise_fail(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise_is_cancelled(promise) && !is_cancellation(rt, L, -2))
        report_uncaught(rt, L);
    else
        promise_reject(rt, L, index, promise);
}

bool push_then_method(Runtime *rt, lua_State *L, int index) {
    REQUIRE(index > 0);
    if (lua_getmetatable(L, index)) {
        lua_pop(L, 1);
        shelf_push(rt, L, SHELF_AND_THEN);
        look_up_quietly(rt, L, index);
    } else if (!lua_istable(L, index)) {
        return false;
    } else if (lua_getfield(L, index, "andThen") == LUA_TNIL) {
        lua_pop(L, 1);
        return false;
    }
    if (is_callable(L, -1)) return true;
    lua_pop(L, 1);
    return false;
}

bool is_adoptable(Runtime *rt, lua_State *L, int index) {
    int type = lua_type(L, index);
    if (type != LUA_TTABLE && type != LUA_TUSERDATA) return false;
    if (to_promise(rt, L, index)) return true;
    if (!push_then_method(rt, L, index)) return false;
    lua_pop(L, 1);
    return true;
}

void promise_follow(Runtime *rt, lua_State *L, int index, Promise *promise, int other, int method) {
    lua_pushvalue(L, index);
    lua_pushvalue(L, other);
    if (method) lua_pushvalue(L, method);
    add_job(rt, L, index, promise, ACTION_ADOPT, method ? 3 : 2);
}

// If the first of the top `count` values is a promise or a thenable, pops them and follows it.
static bool adopt(Runtime *rt, lua_State *L, int index, Promise *promise, int count, int type) {
    int first = lua_gettop(L) - count + 1;
    const Promise *other = type == LUA_TUSERDATA ? to_promise(rt, L, first) : NULL;
    if (other && other == promise) {
        lua_settop(L, first - 1);
        lua_pushliteral(L, "a promise cannot be resolved with itself");
        traceback_push_caller(L, "rejected here");
        promise_reject(rt, L, index, promise);
        return true;
    }
    if (!other && !push_then_method(rt, L, first)) return false;
    if (!promise->origin) promise->origin = origin_here(rt, L);
    // A stop must see what waits for the work that it ends, even before the job that subscribes.
    bool is_shown =
        other && UNLIKELY(promise->scoped) && other->state == PENDING &&
        (promise->member || other->member || current_loop(rt)->schedule.profile.await_wraps);
    if (is_shown && !promise->member) promise_enlist_idly(rt, L, index, promise);
    if (promise->state == PENDING && !promise->is_stopped) {
        promise->role = other ? ROLE_FORWARD : ROLE_NONE;
        if (is_shown)
            lua_pushvalue(L, first);
        else
            lua_pushnil(L);
        lua_setiuservalue(L, index, SLOT_ROLE);
        promise_follow(rt, L, index, promise, first, other ? 0 : first + count);
    }
    lua_settop(L, first - 1);
    return true;
}

void promise_resolve(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    if (UNLIKELY(count > 1)) luaL_checkstack(L, LUA_MINSTACK, "too many values");
    int type = count ? lua_type(L, -count) : LUA_TNONE;
    if ((type == LUA_TUSERDATA || type == LUA_TTABLE) && adopt(rt, L, index, promise, count, type))
        return;
    if (count == 0) lua_pushnil(L);
    if (count > 2) pack_values(L, count);
    if (can_settle(rt, L, index, promise))
        settle(rt, L, index, promise, FULFILLED, arity_of(count));
    else
        lua_pop(L, 1 + (count == 2));
}

void promise_fulfil(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (can_settle(rt, L, index, promise))
        settle(rt, L, index, promise, FULFILLED, ARITY_ONE);
    else
        lua_pop(L, 1);
}

Promise *promise_of(Runtime *rt, lua_State *L, int count) {
    int first = lua_gettop(L) - count + 1;
    Promise *promise = count ? to_promise(rt, L, first) : NULL;
    if (promise) {
        lua_settop(L, first);
        return promise;
    }
    promise = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    lua_insert(L, first);
    promise_resolve(rt, L, first, promise, count);
    return promise;
}

// A waiter from outside outlives the promise's scope, and must not hang when that is cancelled.
static void enlist_if_outside(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (!scope_is_inside(rt->scope, promise->extras->scope)) promise_enlist(rt, L, index, promise);
    promise_catch_up(rt, L, index, promise);
}

void promise_subscribe_slowly(Runtime *rt, lua_State *L, int source_index, Promise *source) {
    REQUIRE_SEALED(L, source_index, source);
    if (UNLIKELY(source->asks) && source->state == PENDING) {
        // It was wanted with no waiter, and still is if its first is a function that may run.
        bool stays_wanted = ((const Promise *)lua_touserdata(L, -1))->role == ROLE_ASYNC &&
                            !source->handled && !source->is_unwanted && scope_is_active(rt->scope);
        waiter_link(rt, L, source_index);
        if (!stays_wanted) promise_doubt(rt, L, source_index, source);
    }
    promise_mark_handled(rt, L, source_index, source);
    if (UNLIKELY(source->scoped) && source->state == PENDING && !source->member)
        enlist_if_outside(rt, L, source_index, source);
    if (source->state == PENDING && source->arity == ARITY_ONE)
        waiters_make_table(rt, L, source_index, source);

    if (source->state != PENDING) {
        wake(rt, L, source_index, source, lua_touserdata(L, -1));
    } else if (source->arity == ARITY_NONE) {
        lua_setiuservalue(L, source_index, SLOT_WAITERS);
        source->arity = ARITY_ONE;
    } else {
        waiters_add(rt, L, source_index);
    }
}
