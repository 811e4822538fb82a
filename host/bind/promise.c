// A promise's life: waiting for it, resolving it, and telling its waiters.
#include "bind/promise.h"

#include "bind/arguments.h"
#include "bind/failure.h"
#include "bind/scope.h"
#include "bind/traceback.h"

// In a table of waiters, they follow the length at which it is next swept.
#define FIRST_WAITER 2
#define FIRST_SWEEP 32

Scope *promise_scope(Runtime *rt, lua_State *L, int index, const Promise *promise) {
    if (!promise->scoped) return &rt->base.root;
    lua_getiuservalue(L, index, SLOT_SCOPE);
    Scope *scope = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return scope;
}

void promise_add_job(Runtime *rt, lua_State *L, int index, const Promise *promise, Action action,
                     int count) {
    Scope *scope = &rt->base.root;
    if (UNLIKELY(promise->scoped)) {
        lua_getiuservalue(L, index, SLOT_SCOPE);
        scope = scope_hold_for_job(rt, L, QUEUE_MICROTASKS, count);
    }
    job_add(rt, L, scope, QUEUE_MICROTASKS, action, count, promise->origin);
    if (UNLIKELY(promise->scoped)) scope_release(rt, scope);
}

void promise_enlist(Runtime *rt, lua_State *L, int index, Promise *promise) {
    lua_getiuservalue(L, index, SLOT_SCOPE);
    Scope *scope = scope_hold_for_task(rt, L);
    if (promise->state == PENDING && !promise->member) {
        lua_pushvalue(L, index);
        promise->member = task_new(rt, L, scope, TASK_MEMBER, ACTION_NONE, 1, 0);
    }
    scope_release(rt, scope);
}

// Pops the waiter.
static inline void wake(Runtime *rt, lua_State *L, int source_index) {
    const Promise *waiter = lua_touserdata(L, -1);
    lua_pushvalue(L, source_index);
    promise_add_job(rt, L, -2, waiter, ACTION_REACT, 2);
}

// Pops the table of waiters.
static void wake_all(Runtime *rt, lua_State *L, int source_index) {
    for (lua_Integer i = FIRST_WAITER; lua_rawgeti(L, -1, i) != LUA_TNIL; i++)
        wake(rt, L, source_index);
    lua_pop(L, 2);
}

// Pops the result of a pending promise.
static inline void settle(Runtime *rt, lua_State *L, int index, Promise *promise,
                          PromiseState state, Arity arity) {
    Arity waiters = promise->arity;
    if (waiters != ARITY_NONE) {
        lua_getiuservalue(L, index, SLOT_RESULT);
        lua_rotate(L, -2, 1);
    }
    lua_setiuservalue(L, index, SLOT_RESULT);
    promise->state = (uint8_t)state;
    promise->arity = (uint8_t)arity;
    if (UNLIKELY(promise->member)) {
        task_drop(rt, promise->member);
        promise->member = 0;
    }
    if (waiters == ARITY_ONE) wake(rt, L, index);
    if (waiters == ARITY_MANY) wake_all(rt, L, index);
}

void promise_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->state != PENDING) return;
    lua_getiuservalue(L, index, SLOT_SCOPE);
    scope_to_cancel_trace(L);
    lua_setiuservalue(L, index, SLOT_ROLE);
    shelf_push(rt, L, SHELF_CANCELLATION);
    settle(rt, L, index, promise, REJECTED, ARITY_ONE);
}

static inline bool can_settle(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (UNLIKELY(promise->scoped) && scope_is_cancelled(promise_scope(rt, L, index, promise))) {
        if (!promise->member) promise_cancel(rt, L, index, promise);
        return false; // a member is about to hear of it, and may have clean-up to run
    }
    return promise->state == PENDING;
}

void promise_reject(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (!can_settle(rt, L, index, promise)) {
        lua_pop(L, 2);
        return;
    }
    lua_setiuservalue(L, index, SLOT_ROLE);
    settle(rt, L, index, promise, REJECTED, ARITY_ONE);
    if (!promise->handled) rejection_track(rt, L, index, promise);
}

void promise_fail(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (scope_is_cancelled(promise_scope(rt, L, index, promise)) && !is_cancellation(rt, L, -2))
        report_uncaught(rt, L);
    else
        promise_reject(rt, L, index, promise);
}

bool push_then_method(Runtime *rt, lua_State *L, int index) {
    index = lua_absindex(L, index);
    shelf_push(rt, L, SHELF_AND_THEN);
    look_up_quietly(rt, L, index);
    if (is_callable(L, -1)) return true;
    lua_pop(L, 1);
    return false;
}

// If the first of the top `count` values is a promise or a thenable, pops them and follows it.
static bool adopt(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    int first = lua_gettop(L) - count + 1;
    const Promise *other = to_promise(rt, L, first);
    if (other == promise) {
        lua_settop(L, first - 1);
        lua_pushliteral(L, "a promise cannot be resolved with itself");
        trace_push_caller(L, "rejected here");
        promise_reject(rt, L, index, promise);
        return true;
    }
    if (!other && !push_then_method(rt, L, first)) return false;
    if (!promise->origin) promise->origin = origin_here(rt, L);
    lua_pushvalue(L, index);
    lua_pushvalue(L, first);
    if (!other) lua_pushvalue(L, -3);
    promise_add_job(rt, L, lua_absindex(L, index), promise, ACTION_ADOPT, other ? 2 : 3);
    lua_settop(L, first - 1);
    return true;
}

void promise_resolve(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    if (UNLIKELY(count > 1)) luaL_checkstack(L, LUA_MINSTACK, "too many values");
    int type = count ? lua_type(L, -count) : LUA_TNONE;
    if ((type == LUA_TUSERDATA || type == LUA_TTABLE) && adopt(rt, L, index, promise, count))
        return;
    if (count == 0) lua_pushnil(L);
    if (count > 1) pack_values(L, count);
    if (can_settle(rt, L, index, promise))
        settle(rt, L, index, promise, FULFILLED, count > 1 ? ARITY_MANY : (Arity)count);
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

// Whether the waiter on top would do nothing if it were woken.
static bool is_spent(Runtime *rt, lua_State *L) {
    const Promise *waiter = lua_touserdata(L, -1);
    if (waiter->state != PENDING || scope_is_cancelled(promise_scope(rt, L, -1, waiter)))
        return true;
    if (waiter->role != ROLE_ELEMENT) return false;
    lua_getiuservalue(L, -1, SLOT_ROLE);
    bool is_decided = ((const Promise *)lua_touserdata(L, -1))->locked;
    lua_pop(L, 1);
    return is_decided;
}

// A long-lived promise that is raced again and again would otherwise keep every loser for ever.
static lua_Integer sweep_waiters(Runtime *rt, lua_State *L, lua_Integer length) {
    lua_Integer kept = FIRST_WAITER - 1;
    for (lua_Integer i = FIRST_WAITER; i <= length; i++) {
        lua_rawgeti(L, -1, i);
        lua_pushnil(L);
        lua_rawseti(L, -3, i);
        if (is_spent(rt, L))
            lua_pop(L, 1);
        else
            lua_rawseti(L, -2, ++kept);
    }
    lua_pushinteger(L, 2 * kept + FIRST_SWEEP);
    lua_rawseti(L, -2, 1);
    return kept;
}

static void add_to_waiters(Runtime *rt, lua_State *L, int source_index, int index) {
    lua_getiuservalue(L, source_index, SLOT_RESULT);
    lua_Integer length = (lua_Integer)lua_rawlen(L, -1);
    lua_rawgeti(L, -1, 1);
    bool is_due = length >= lua_tointeger(L, -1);
    lua_pop(L, 1);
    if (is_due) length = sweep_waiters(rt, L, length);
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, length + 1);
    lua_pop(L, 1);
}

static void make_table_of_waiters(lua_State *L, int source_index, Promise *source) {
    lua_createtable(L, 4, 0);
    if (source->state != PENDING || source->arity != ARITY_ONE) {
        lua_pop(L, 1);
        return;
    }
    lua_pushinteger(L, FIRST_SWEEP);
    lua_rawseti(L, -2, 1);
    lua_getiuservalue(L, source_index, SLOT_RESULT);
    lua_rawseti(L, -2, FIRST_WAITER);
    lua_setiuservalue(L, source_index, SLOT_RESULT);
    source->arity = ARITY_MANY;
}

// A waiter from outside outlives the promise's scope, and must not hang when that is cancelled.
static void enlist_if_outside(Runtime *rt, lua_State *L, int index, Promise *promise) {
    const Scope *scope = promise_scope(rt, L, index, promise), *waiter = rt->scope;
    while (waiter && waiter != scope) waiter = waiter->parent;
    if (!waiter) promise_enlist(rt, L, index, promise);
    promise_catch_up(rt, L, index, promise);
}

void promise_subscribe(Runtime *rt, lua_State *L, int source_index, Promise *source, int index) {
    promise_mark_handled(rt, L, source_index, source);
    if (UNLIKELY(source->scoped) && source->state == PENDING && !source->member)
        enlist_if_outside(rt, L, source_index, source);
    if (source->state == PENDING && source->arity == ARITY_ONE)
        make_table_of_waiters(L, source_index, source);

    if (source->state != PENDING) {
        lua_pushvalue(L, index);
        wake(rt, L, source_index);
    } else if (source->arity == ARITY_NONE) {
        lua_pushvalue(L, index);
        lua_setiuservalue(L, source_index, SLOT_RESULT);
        source->arity = ARITY_ONE;
    } else {
        add_to_waiters(rt, L, source_index, index);
    }
}
