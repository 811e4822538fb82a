#include "bind/promise/promise.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/asking.h"
#include "bind/promise/prefetch.h"
#include "bind/promise/rejections.h"
#include "bind/promise/wants.h"
#include "bind/work/uncaught.h"

// A table of waiters starts with the length at which it is next swept, and rt->waiters_spent as it
// was last swept.
enum { SWEEP_LENGTH = 1, SWEEP_SPENT, FIRST_WAITER };
#define SWEEP_STEP 32

// Fewer waiters gain nothing from being read together, and more would push each other out.
#define FEWEST_FETCHED 32
#define MOST_FETCHED 512

// As microjob_add, for a microtask in the scope of the promise at `index`.
ALWAYS_INLINE void add_job(Runtime *rt, lua_State *L, int index, const Promise *promise,
                           Action action, int count) {
    // The current scope has a reference, and so is a member's until a cancel.
    if (LIKELY(!promise->scoped) || promise->extras->scope == rt->scope || promise->member) {
        microjob_add(rt, L, promise_scope(rt, promise), QUEUE_MICROTASKS, action, count,
                     promise->origin);
        return;
    }
    lua_getiuservalue(L, index, SLOT_SCOPE);
    Scope *scope = scope_ref_for_microjob(rt, L, QUEUE_MICROTASKS, count);
    microjob_add(rt, L, scope, QUEUE_MICROTASKS, action, count, promise->origin);
    scope_unref(rt, scope);
}

void promise_enlist(Runtime *rt, lua_State *L, int index, Promise *promise) {
    Scope *scope = promise_scope(rt, promise);
    bool is_current = scope == rt->scope;
    if (is_current) {
        tasks_make_room(rt, L, 1);
    } else {
        lua_getiuservalue(L, index, SLOT_SCOPE);
        scope_ref_for_task(rt, L);
    }
    bool is_needed = promise->state == PENDING && !promise->member && !scope->cancelled;
    if (is_needed) {
        lua_pushvalue(L, index);
        promise->member = task_new_quietly(rt, L, scope, TASK_MEMBER, ACTION_NONE);
    }
    if (!is_current) scope_unref(rt, scope);
    if (UNLIKELY(is_needed && !promise->member)) raise_no_memory(L);
}

// The microtask of an element that Promise.all is not the last to need would only write down its
// value, which nobody can see. So that is done at once. The combinator's promise is on top.
static bool record_at_once(Runtime *rt, lua_State *L, int source_index, const Promise *source,
                           Promise *whole) {
    bool is_last = --role_extra(whole)->linked == 0;
    if (is_last || whole->role != ROLE_ALL || whole->state != PENDING ||
        source->state != FULFILLED || source->arity > ARITY_ONE || source->lent)
        return false;
    lua_getiuservalue(L, -1, SLOT_ROLE);
    lua_getiuservalue(L, source_index, SLOT_RESULT);
    list_store(rt, L, lua_gettop(L) - 1, source->place, role_extra(whole)->length);
    whole->number--;
    lua_pop(L, 2);
    return true;
}

// Pops the waiter. An async function has what it awaits on its own stack.
ALWAYS_INLINE void wake(Runtime *rt, lua_State *L, int source_index, const Promise *source,
                        Promise *waiter) {
    if (waiter->role == ROLE_ASYNC) {
        add_job(rt, L, -1, waiter, ACTION_RESUME, 1);
    } else if (waiter->role < ROLE_ALL || !record_at_once(rt, L, source_index, source, waiter)) {
        lua_pushvalue(L, source_index);
        add_job(rt, L, -2, waiter, ACTION_REACT, 2);
    }
}

// Pops the table of waiters.
static void wake_all(Runtime *rt, lua_State *L, int source_index, const Promise *source) {
    lua_Integer last = (lua_Integer)lua_rawlen(L, -1);
    if (last >= FEWEST_FETCHED && last <= MOST_FETCHED) prefetch_waiters(L, FIRST_WAITER, last);
    for (lua_Integer i = FIRST_WAITER; lua_rawgeti(L, -1, i) != LUA_TNIL; i++)
        wake(rt, L, source_index, source, lua_touserdata(L, -1));
    lua_pop(L, 2);
}

// Pops the result of a pending promise, and below that its traceback or the first of its pair.
// `is_last` and the result are those of promise_resolve_last.
ALWAYS_INLINE Promise *settle(Runtime *rt, lua_State *L, int index, Promise *promise,
                              PromiseState state, Arity arity, bool is_last) {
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
    if (UNLIKELY(promise->member) && promise->role != ROLE_LENT) {
        member_drop(rt, promise->member);
        promise->member = 0;
    }
    if (waiters == ARITY_MANY) wake_all(rt, L, index, promise);
    if (waiters != ARITY_ONE) return NULL;
    Promise *waiter = lua_touserdata(L, -1);
    bool shares_scope =
        waiter->scoped ? waiter->extras->scope == rt->scope && scope_allows_shortcuts(rt->scope)
                       : !promise->scoped;
    if (is_last && shares_scope && waiter->role < ROLE_ALL &&
        claim_microtask(rt, rt->activation->progress))
        return waiter;
    wake(rt, L, index, promise, waiter);
    return NULL;
}

// Pops a traceback and a reason.
static void settle_rejected(Runtime *rt, lua_State *L, int index, Promise *promise) {
    settle(rt, L, index, promise, REJECTED, ARITY_ONE, false);
}

void promise_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->state != PENDING) return;
    lua_getiuservalue(L, index, SLOT_SCOPE);
    scope_to_cancel_traceback(L);
    shelf_push(rt, L, SHELF_CANCELLATION);
    settle_rejected(rt, L, index, promise);
}

static inline bool can_settle(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise_is_cancelled(promise)) {
        if (!promise->member) promise_cancel(rt, L, index, promise);
        return false; // a member is about to hear of it, and may have clean-up to run
    }
    return promise->state == PENDING;
}

// Whether the waiter on top was still waiting when its scope was cancelled.
static bool is_cut_off(Runtime *rt, lua_State *L) {
    const Promise *waiter = lua_touserdata(L, -1);
    if (waiter->role == ROLE_ELEMENT && waiter->state == PENDING) {
        lua_getiuservalue(L, -1, SLOT_ROLE);
        lua_replace(L, -2);
        waiter = lua_touserdata(L, -1);
    }
    if (waiter->role >= ROLE_ALL && waiter->locked) return false;
    if (waiter->state == PENDING) return promise_is_cancelled(waiter) && !waiter->member;
    lua_getiuservalue(L, -1, SLOT_RESULT);
    lua_replace(L, -2);
    return is_cancellation(rt, L, -1);
}

// A waiter that was cancelled handles nothing. The failure is on top.
static bool has_lost_its_waiters(Runtime *rt, lua_State *L, int index, const Promise *promise) {
    bool is_lost = promise->arity != ARITY_NONE;
    for (lua_Integer at = 0; is_lost && (at = promise_next_waiter(L, index, promise, at));
         lua_pop(L, 1))
        is_lost = is_cut_off(rt, L);
    return is_lost && !promise->seen && !is_loop_refusal(rt, L, -2);
}

void promise_reject(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (!can_settle(rt, L, index, promise)) {
        lua_pop(L, 2);
        return;
    }
    if (UNLIKELY(rt->observer)) observer_tell(rt, (Note){.kind = NOTE_FAILED, .L = L});
    if (UNLIKELY(rt->has_cancelled) && has_lost_its_waiters(rt, L, index, promise))
        promise->handled = false;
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
    if (promise->role == ROLE_CANCELLABLE) promise->role = ROLE_NONE;
    if (promise->state == PENDING) {
        promise->asks = false;
        clear_slot(L, index, SLOT_ROLE);
        if (other && UNLIKELY(other->asks)) promise_ask_through(rt, L, index, promise, first);
    }
    promise_follow(rt, L, index, promise, first, other ? 0 : first + count);
    lua_settop(L, first - 1);
    return true;
}

ALWAYS_INLINE Promise *resolve(Runtime *rt, lua_State *L, int index, Promise *promise, int count,
                               bool is_last) {
    if (UNLIKELY(count > 1)) luaL_checkstack(L, LUA_MINSTACK, "too many values");
    int type = count ? lua_type(L, -count) : LUA_TNONE;
    if ((type == LUA_TUSERDATA || type == LUA_TTABLE) && adopt(rt, L, index, promise, count, type))
        return NULL;
    if (count == 0) lua_pushnil(L);
    if (count > 2) pack_values(L, count);
    if (can_settle(rt, L, index, promise))
        return settle(rt, L, index, promise, FULFILLED, arity_of(count), is_last);
    lua_pop(L, 1 + (count == 2));
    return NULL;
}

void promise_resolve(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    resolve(rt, L, index, promise, count, false);
}

Promise *promise_resolve_last(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    return resolve(rt, L, index, promise, count, true);
}

Promise *promise_fulfil_last(Runtime *rt, lua_State *L, int index, Promise *promise) {
    return can_settle(rt, L, index, promise)
               ? settle(rt, L, index, promise, FULFILLED, ARITY_ONE, true)
               : NULL;
}

void promise_fulfil(Runtime *rt, lua_State *L, int index, Promise *promise, Arity arity) {
    settle(rt, L, index, promise, FULFILLED, arity, false);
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

bool waiter_is_spent(lua_State *L) {
    const Promise *waiter = lua_touserdata(L, -1);
    if (waiter->state != PENDING || (promise_is_cancelled(waiter) && !waiter->member)) return true;
    if (waiter->role != ROLE_ELEMENT) return waiter->role >= ROLE_ALL && waiter->locked;
    lua_getiuservalue(L, -1, SLOT_ROLE);
    bool is_decided = ((const Promise *)lua_touserdata(L, -1))->locked;
    lua_pop(L, 1);
    return is_decided;
}

static lua_Integer swap_field(lua_State *L, lua_Integer field, lua_Integer value) {
    lua_rawgeti(L, -1, field);
    lua_Integer old = lua_tointeger(L, -1);
    lua_pushinteger(L, value);
    lua_rawseti(L, -3, field);
    lua_pop(L, 1);
    return old;
}

// A long-lived promise that is raced again and again would otherwise keep every loser for ever.
// Returns the new length of the table on top.
static lua_Integer sweep_waiters(Runtime *rt, lua_State *L, lua_Integer length) {
    lua_rawgeti(L, -1, SWEEP_LENGTH);
    bool is_due = length >= lua_tointeger(L, -1);
    lua_pop(L, 1);
    if (!is_due || swap_field(L, SWEEP_SPENT, rt->waiters_spent) == rt->waiters_spent)
        return length;
    lua_Integer kept = FIRST_WAITER - 1;
    for (lua_Integer i = FIRST_WAITER; i <= length; i++) {
        lua_rawgeti(L, -1, i);
        lua_pushnil(L);
        lua_rawseti(L, -3, i);
        if (waiter_is_spent(L))
            lua_pop(L, 1);
        else
            lua_rawseti(L, -2, ++kept);
    }
    swap_field(L, SWEEP_LENGTH, 2 * kept);
    return kept;
}

// Pops the waiter.
static void add_to_waiters(Runtime *rt, lua_State *L, int source_index) {
    lua_getiuservalue(L, source_index, SLOT_WAITERS);
    lua_Integer length = (lua_Integer)lua_rawlen(L, -1);
    if (length % SWEEP_STEP == 0) length = sweep_waiters(rt, L, length);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, length + 1);
    lua_pop(L, 2);
}

static void make_table_of_waiters(const Runtime *rt, lua_State *L, int source_index,
                                  Promise *source) {
    lua_createtable(L, FIRST_WAITER + 1, 0);
    if (source->state != PENDING || source->arity != ARITY_ONE) {
        lua_pop(L, 1);
        return;
    }
    swap_field(L, SWEEP_LENGTH, 0);
    swap_field(L, SWEEP_SPENT, rt->waiters_spent - 1); // its first waiter may be spent already
    lua_getiuservalue(L, source_index, SLOT_WAITERS);
    lua_rawseti(L, -2, FIRST_WAITER);
    lua_setiuservalue(L, source_index, SLOT_WAITERS);
    source->arity = ARITY_MANY;
}

// A waiter from outside outlives the promise's scope, and must not hang when that is cancelled.
static void enlist_if_outside(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (!scope_is_inside(rt->scope, promise->extras->scope)) promise_enlist(rt, L, index, promise);
    promise_catch_up(rt, L, index, promise);
}

void promise_subscribe_slowly(Runtime *rt, lua_State *L, int source_index, Promise *source) {
    if (UNLIKELY(source->asks)) {
        if (source->role != ROLE_LENT) promise_ask_again(rt, L, source_index, source);
        promise_count_waiter(source);
    }
    if (UNLIKELY(source->doomed)) wants_note(rt, L, rt->scope, source_index);
    promise_mark_handled(rt, L, source_index, source);
    if (UNLIKELY(source->scoped) && source->state == PENDING && !source->member)
        enlist_if_outside(rt, L, source_index, source);
    if (source->state == PENDING && source->arity == ARITY_ONE)
        make_table_of_waiters(rt, L, source_index, source);

    if (source->state != PENDING) {
        wake(rt, L, source_index, source, lua_touserdata(L, -1));
    } else if (source->arity == ARITY_NONE) {
        lua_setiuservalue(L, source_index, SLOT_WAITERS);
        source->arity = ARITY_ONE;
    } else {
        add_to_waiters(rt, L, source_index);
    }
}

lua_Integer promise_next_waiter(lua_State *L, int index, const Promise *promise, lua_Integer last) {
    if (promise->state != PENDING || promise->arity == ARITY_NONE ||
        (promise->arity == ARITY_ONE && last))
        return 0;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    lua_Integer place = last ? last + 1 : FIRST_WAITER;
    if (promise->arity == ARITY_ONE) return place;
    bool is_found = lua_rawgeti(L, -1, place) != LUA_TNIL;
    lua_remove(L, -2);
    if (!is_found) lua_pop(L, 1);
    return is_found ? place : 0;
}

void promise_unsubscribe(lua_State *L, int index, Promise *promise, const Promise *waiter) {
    lua_Integer kept = FIRST_WAITER;
    if (promise->arity == ARITY_MANY) {
        lua_getiuservalue(L, index, SLOT_WAITERS);
        for (lua_Integer i = FIRST_WAITER; lua_rawgeti(L, -1, i) != LUA_TNIL; i++) {
            lua_pushnil(L);
            lua_rawseti(L, -3, i);
            if (lua_touserdata(L, -1) == waiter)
                lua_pop(L, 1);
            else
                lua_rawseti(L, -2, kept++);
        }
        lua_pop(L, 2);
    } else {
        lua_getiuservalue(L, index, SLOT_WAITERS);
        kept += lua_touserdata(L, -1) != waiter;
        lua_pop(L, 1);
    }
    if (kept > FIRST_WAITER) return;
    promise->arity = ARITY_NONE;
    promise->handled = promise->has_waiter = false;
    clear_slot(L, index, SLOT_WAITERS);
}

bool promise_has_one_waiter(lua_State *L, int index, const Promise *promise) {
    if (promise->arity != ARITY_MANY) return promise->arity == ARITY_ONE;
    int count = 0;
    for (lua_Integer at = 0; count < 2 && (at = promise_next_waiter(L, index, promise, at));
         lua_pop(L, 1))
        count += !waiter_is_spent(L);
    return count == 1;
}

bool promise_is_forsaken(lua_State *L, int index, const Promise *promise) {
    bool is_awaited = false;
    for (lua_Integer at = 0; !is_awaited && (at = promise_next_waiter(L, index, promise, at));
         lua_pop(L, 1))
        is_awaited = !waiter_is_spent(L);
    return promise->handled && !is_awaited;
}
