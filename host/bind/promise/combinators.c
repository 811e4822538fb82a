// Builds the combinators, and records their elements as those settle: see combinators.h.
#include "bind/promise/combinators.h"

#include "bind/base/errors.h"
#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/frame_values.h"
#include "bind/promise/rejections.h"
#include "bind/promise/requests.h"
#include "bind/promise/waiters.h"
#include "bind/promise/wants.h"
#include "bind/work/agenda.h"

// Whether one outcome settles the whole.
static bool decides(Role role, PromiseState state) {
    return role == ROLE_RACE || (role == ROLE_ALL && state == REJECTED) ||
           (role == ROLE_ANY && state == FULFILLED);
}

// Pushes the reason or the first value of the promise at `index`.
ALWAYS_INLINE void push_first_value(lua_State *L, int index, Promise *source) {
    if (source->state == REJECTED) source->seen = source->handled = true;
    if (LIKELY(source->arity <= ARITY_ONE)) {
        lua_getiuservalue(L, index, SLOT_RESULT);
        return;
    }
    int top = lua_gettop(L);
    promise_take_values(L, index, source);
    lua_settop(L, top + 1);
}

// Pops a value or a reason into the table of results.
static void record(Runtime *rt, lua_State *L, int results, Promise *whole, lua_Integer place,
                   PromiseState state) {
    if (whole->role == ROLE_ALL_SETTLED) {
        lua_createtable(L, 0, 2);
        lua_pushstring(L, state == FULFILLED ? "fulfilled" : "rejected");
        lua_setfield(L, -2, "status");
        lua_insert(L, -2);
        lua_setfield(L, -2, state == FULFILLED ? "value" : "reason");
    }
    list_store(rt, L, results, place, combination(whole)->length);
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

// The element of a race that was put off, and its source.
static int react_again(lua_State *L) {
    lua_pushvalue(L, 1);
    promise_wake(promise_runtime(lua_touserdata(L, 1)), L, 2);
    return 0;
}

bool race_is_put_off(Runtime *rt, lua_State *L, int index, const Promise *whole) {
    Promise *element = lua_touserdata(L, index);
    const Promise *source = lua_touserdata(L, index + 1);
    if (LIKELY(!whole->asks && !rt->doubt_count) || element->element_place == 1 ||
        element->locked || whole->locked || whole->role == ROLE_ALL ||
        !decides(whole->role, source->state))
        return false;
    wants_update(rt, L); // an element may only just have come to follow a request
    if (!requests_come_first(rt, L, index + 2, element->element_place)) return false;
    element->locked = true;
    lua_pushcfunction(L, react_again);
    lua_pushvalue(L, index);
    lua_pushvalue(L, index + 1);
    agenda_add_call(rt, L, TURN_RACE, ++rt->last_age, 2);
    return true;
}

void combinator_react(Runtime *rt, lua_State *L, int index, Promise *whole, Promise *source,
                      lua_Integer place) {
    int source_index = index + 1;
    if (whole->locked || whole->state != PENDING) {
        source->seen |= source->state == REJECTED;
        return;
    }
    bool is_decided = decides(whole->role, source->state);
    lua_getiuservalue(L, index, SLOT_ROLE);
    push_first_value(L, source_index, source);
    if (!is_decided) record(rt, L, source_index + 1, whole, place, source->state);
    if (!is_decided && --whole->missing) {
        // The rest may all be requests whose values are kept for it.
        if (UNLIKELY(combination(whole)->kept)) promise_doubt(rt, L, index, whole);
        return;
    }
    whole->locked = true;
    rt->waiters_spent += is_decided;
    if (!is_decided && whole->role != ROLE_ANY) {
        promise_fulfil(rt, L, index, whole);
    } else if (!is_decided) {
        reject_any(rt, L, index, whole, source_index);
    } else if (source->state == FULFILLED) {
        promise_resolve(rt, L, index, whole, 1);
    } else {
        lua_getiuservalue(L, source_index, SLOT_TRACEBACK);
        promise_reject(rt, L, index, whole);
    }
}

enum { LIST = 1, WHOLE, RESULTS, SOURCE };

// The standard gives each element a microtask. That of an element which has settled and decides
// nothing only writes down its result, which nobody can see, so it is done here instead. Behind
// one that decides, it would not even do that. Pops the element, unless it needs its microtask.
static bool take_now(Runtime *rt, lua_State *L, Promise *whole, Promise *source, int place,
                     bool is_decided) {
    PromiseState state = source ? source->state : FULFILLED;
    if (state == PENDING || (!is_decided && decides(whole->role, state))) return false;
    if (source) {
        promise_mark_handled(rt, L, SOURCE, source);
    } else if (push_then_method(rt, L, SOURCE)) {
        lua_pop(L, 1);
        return false;
    }
    if (is_decided) {
        lua_pop(L, 1);
        return true;
    }
    if (source) push_first_value(L, SOURCE, source);
    record(rt, L, RESULTS, whole, place, state);
    if (source) lua_pop(L, 1);
    return true;
}

void element_new(Runtime *rt, lua_State *L, int place, Origin origin) {
    Promise *element = promise_new(rt, L, ROLE_ELEMENT, SLOT_ROLE);
    element->element_place = (uint32_t)place;
    element->origin = origin;
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, SLOT_ROLE);
}

// Pushes what waits for the element.
static void push_waiter(Runtime *rt, lua_State *L, Promise *whole, Promise *source, int place) {
    lua_pushvalue(L, WHOLE);
    whole->missing++;
    bool is_first = !source->place && source->state == PENDING && source->arity == ARITY_NONE;
    if (is_first && waits_for_all(whole->role) && place <= UINT16_MAX && !rt->observer) {
        source->place = (uint16_t)place;
        combination(whole)->linked++;
    } else {
        element_new(rt, L, place, whole->origin);
    }
}

void promise_combine(Runtime *rt, lua_State *L, Role role, int length) {
    Origin origin = origin_here(rt, L);
    Promise *whole = promise_new_in(rt, L, rt->scope, role, SLOT_ROLE, sizeof(Combination));
    whole->origin = origin;
    *combination(whole) = (Combination){.length = length};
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
        // Some microtask must come last, and complete the whole.
        bool is_followed = place < length || is_decided || combination(whole)->linked;
        if (is_followed && take_now(rt, L, whole, source, place, is_decided)) continue;
        if (!source) source = promise_of(rt, L, 1);
        is_decided |= source->state != PENDING && decides(role, source->state);
        push_waiter(rt, L, whole, source, place);
        promise_subscribe_top(rt, L, SOURCE, source);
        lua_settop(L, RESULTS);
    }
    lua_settop(L, WHOLE);
}
