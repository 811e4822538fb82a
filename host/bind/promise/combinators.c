#include "bind/promise/combinators.h"

#include "bind/base/errors.h"
#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/asking.h"
#include "bind/promise/async.h"
#include "bind/promise/loans.h"
#include "bind/promise/rejections.h"
#include "bind/promise/requests.h"

// Whether one outcome settles the whole.
static bool decides(Role role, PromiseState state) {
    return role == ROLE_RACE || (role == ROLE_ALL && state == REJECTED) ||
           (role == ROLE_ANY && state == FULFILLED);
}

// Pushes the reason or the first value of the promise at `index`, for the combinator's at `whole`.
ALWAYS_INLINE void push_first_value(Runtime *rt, lua_State *L, int index, Promise *source,
                                    int whole) {
    if (LIKELY(source->arity <= ARITY_ONE && !source->lent) || source->state == REJECTED) {
        if (source->state == REJECTED) source->seen = source->handled = true;
        lua_getiuservalue(L, index, SLOT_RESULT);
        return;
    }
    int top = lua_gettop(L);
    promise_carry_values(rt, L, index, source, whole);
    lua_settop(L, top + 1);
}

// Pops a value or a reason into the table of results.
static void record(Runtime *rt, lua_State *L, int results, const Promise *whole, lua_Integer place,
                   PromiseState state) {
    if (whole->role == ROLE_ALL_SETTLED) {
        lua_createtable(L, 0, 2);
        lua_pushstring(L, state == FULFILLED ? "fulfilled" : "rejected");
        lua_setfield(L, -2, "status");
        lua_insert(L, -2);
        lua_setfield(L, -2, state == FULFILLED ? "value" : "reason");
    }
    list_store(rt, L, results, place, whole->extras[whole->scoped].length);
}

// Pops the list of reasons, and takes the traceback of the last rejection from `last`.
static void reject_any(Runtime *rt, lua_State *L, int index, Promise *whole, int last) {
    push_error(rt, L, "EAGGREGATE", "all promises were rejected");
    lua_insert(L, -2);
    lua_setfield(L, -2, "errors");
    if (last)
        lua_getiuservalue(L, last, SLOT_TRACEBACK);
    else
        traceback_push_caller(L, "rejected here");
    promise_reject(rt, L, index, whole);
}

Promise *element_react(Runtime *rt, lua_State *L, int index, Promise *waiter, Promise *source) {
    int source_index = index + 1;
    Promise *whole = waiter;
    lua_Integer place = source->place;
    if (waiter->role == ROLE_ELEMENT) { // from here on, the job is the combinator's
        place = waiter->number;
        lua_getiuservalue(L, index, SLOT_ROLE);
        whole = lua_touserdata(L, -1);
        lua_replace(L, index);
    }
    if (whole->locked || whole->state != PENDING) {
        source->seen |= source->state == REJECTED && !source->asks;
        return NULL;
    }
    bool is_decided = decides(whole->role, source->state);
    if (UNLIKELY(whole->asks) && is_decided) requests_decided(rt, L, index, source);
    lua_getiuservalue(L, index, SLOT_ROLE);
    push_first_value(rt, L, source_index, source, index);
    if (!is_decided) record(rt, L, source_index + 1, whole, place, source->state);
    if (!is_decided && --whole->number) return NULL;
    whole->locked = true;
    rt->waiters_spent += is_decided;
    if (!is_decided && whole->role != ROLE_ANY) return promise_fulfil_last(rt, L, index, whole);
    if (!is_decided) {
        reject_any(rt, L, index, whole, source_index);
    } else if (source->state == FULFILLED) {
        return promise_resolve_last(rt, L, index, whole, 1);
    } else {
        lua_getiuservalue(L, source_index, SLOT_TRACEBACK);
        promise_reject(rt, L, index, whole);
    }
    return NULL;
}

enum { LIST = 1, WHOLE, RESULTS, SOURCE };

// The standard gives each element a microtask. That of an element which has settled and decides
// nothing only writes down its result, which nobody can see, so it is done here instead. Behind
// one that decides, it would not even do that. Pops the element, unless it needs its microtask.
static bool take_now(Runtime *rt, lua_State *L, const Promise *whole, Promise *source, int place,
                     bool is_decided) {
    PromiseState state = source ? source->state : FULFILLED;
    if (state == PENDING || (!is_decided && decides(whole->role, state))) return false;
    if (source) {
        promise_mark_handled(rt, L, SOURCE, source);
        if (UNLIKELY(source->asks)) promise_count_waiter(source);
    } else if (push_then_method(rt, L, SOURCE)) {
        lua_pop(L, 1);
        return false;
    }
    if (is_decided) {
        lua_pop(L, 1);
        return true;
    }
    if (source) push_first_value(rt, L, SOURCE, source, WHOLE);
    record(rt, L, RESULTS, whole, place, state);
    if (source) lua_pop(L, 1);
    return true;
}

// Pushes what waits for the element.
static void push_waiter(Runtime *rt, lua_State *L, Promise *whole, Promise *source, int place) {
    lua_pushvalue(L, WHOLE);
    whole->number++;
    bool is_first = !source->place && source->state == PENDING && source->arity == ARITY_NONE;
    if (is_first && whole->role <= ROLE_ALL_SETTLED && place <= UINT16_MAX && !rt->observer) {
        source->place = (uint16_t)place;
        role_extra(whole)->linked++;
        return;
    }
    Promise *element = promise_new(rt, L, ROLE_ELEMENT, SLOT_ROLE);
    element->number = (uint32_t)place;
    element->origin = whole->origin;
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, SLOT_ROLE);
}

void promise_combine(Runtime *rt, lua_State *L, Role role, int length) {
    Origin origin = origin_here(rt, L);
    Promise *whole = promise_new(rt, L, role, SLOT_ROLE);
    whole->origin = origin;
    *role_extra(whole) = (PromiseExtra){.length = length};
    if (role == ROLE_RACE)
        lua_pushnil(L);
    else
        list_push_new(rt, L, length);
    lua_pushvalue(L, RESULTS);
    if (length || role == ROLE_RACE)
        lua_setiuservalue(L, WHOLE, SLOT_ROLE);
    else if (role == ROLE_ANY)
        reject_any(rt, L, WHOLE, whole, 0);
    else
        promise_resolve(rt, L, WHOLE, whole, 1);

    bool is_decided = false;
    for (int place = 1; place <= length; place++) {
        int type = lua_geti(L, LIST, place);
        if (UNLIKELY(type == LUA_TFUNCTION)) refuse_async_function(L, SOURCE);
        Promise *source = type == LUA_TUSERDATA ? to_promise(rt, L, SOURCE) : NULL;
        if (source && UNLIKELY(source->asks)) requests_add(rt, L, WHOLE, SOURCE);
        // Some microtask must come last, and complete the whole.
        bool is_followed = place < length || is_decided || role_extra(whole)->linked;
        if (is_followed && take_now(rt, L, whole, source, place, is_decided)) continue;
        if (!source) source = promise_of(rt, L, 1);
        is_decided |= source->state != PENDING && decides(role, source->state);
        push_waiter(rt, L, whole, source, place);
        promise_subscribe_top(rt, L, SOURCE, source);
        lua_settop(L, RESULTS);
    }
    lua_settop(L, WHOLE);
}
