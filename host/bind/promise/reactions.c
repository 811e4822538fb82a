// The resolving functions, and the job in which a waiter reacts: see reactions.h.
#include "bind/promise/reactions.h"

#include "bind/base/arguments.h"
#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/cleanup.h"
#include "bind/promise/combinators.h"
#include "bind/promise/frame_values.h"
#include "bind/promise/group.h"
#include "bind/promise/rejections.h"
#include "bind/work/callbacks.h"
#include "bind/work/uncaught.h"

// A pair of resolving functions works once. The first pair keeps that in the promise; a pair made
// for a thenable works while the promise's `resolvers` is its second upvalue.
static Promise *claim(lua_State *L, bool is_numbered) {
    Promise *promise = lua_touserdata(L, lua_upvalueindex(1));
    if (UNLIKELY(promise_runtime(promise)->closed)) raise_closed(L);
    if (is_numbered ? lua_tointeger(L, lua_upvalueindex(2)) != promise->resolvers : promise->locked)
        return NULL;
    if (is_numbered) promise->resolvers++;
    promise->locked = true;
    return promise;
}

static inline int resolve_with(lua_State *L, bool is_numbered) {
    Promise *promise = claim(L, is_numbered);
    if (promise)
        promise_resolve(promise_runtime(promise), L, lua_upvalueindex(1), promise, lua_gettop(L));
    return 0;
}

static int reject_with(lua_State *L, bool is_numbered) {
    lua_settop(L, 1);
    traceback_push_caller(L, "rejected here");
    Promise *promise = claim(L, is_numbered);
    if (promise) promise_reject(promise_runtime(promise), L, lua_upvalueindex(1), promise);
    return 0;
}

static int resolve(lua_State *L) { return resolve_with(L, false); }
static int reject(lua_State *L) { return reject_with(L, false); }
static int resolve_thenable(lua_State *L) { return resolve_with(L, true); }
static int reject_thenable(lua_State *L) { return reject_with(L, true); }

void promise_push_resolvers(lua_State *L, int index, int count) {
    for (int i = 0; i < count; i++) {
        lua_pushvalue(L, index);
        lua_pushcclosure(L, i ? reject : resolve, 1);
    }
}

void promise_add_on_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    lua_createtable(L, 1, 0);
    if (promise->scoped && !promise->locked) promise_enlist(rt, L, index, promise);
    bool is_cancelled = promise_is_cancelled(promise) && !promise->member;
    if (!promise->locked && is_cancelled) {
        lua_pushvalue(L, -2);
        if (!call_guarded(rt, L, 0, 0)) report_uncaught(rt, L);
    } else if (!promise->locked && promise->state == PENDING) {
        if (promise->role == ROLE_CANCELLABLE) {
            lua_getiuservalue(L, index, SLOT_ROLE);
            lua_replace(L, -2);
        }
        lua_pushvalue(L, -2);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, index, SLOT_ROLE);
        promise->role = ROLE_CANCELLABLE;
    }
    lua_pop(L, 2);
}

// The onCancel of Promise.new. Its upvalue is the promise.
static int on_cancel(lua_State *L) {
    Promise *promise = lua_touserdata(L, lua_upvalueindex(1));
    if (promise_runtime(promise)->closed) raise_closed(L);
    check_callable(L, 1, "onCancel(function() ... end)");
    lua_settop(L, 1);
    promise_add_on_cancel(promise_runtime(promise), L, lua_upvalueindex(1), promise);
    return 0;
}

void promise_push_on_cancel(lua_State *L, int index) {
    lua_pushvalue(L, index);
    lua_pushcclosure(L, on_cancel, 1);
}

void run_adoption(Runtime *rt, lua_State *L, int first) {
    int other = first + 1;
    Promise *promise = lua_touserdata(L, first);
    if (lua_gettop(L) == other) {
        if (promise->state != PENDING) return;
        if (UNLIKELY(promise->member)) clear_slot(L, first, SLOT_ROLE);
        promise_subscribe(rt, L, other, lua_touserdata(L, other), first);
        return;
    }
    uint32_t pair = promise->resolvers; // any number will do for the first pair
    lua_pushvalue(L, other);            // the method is on top
    for (int i = 0; i < 2; i++) {
        lua_pushvalue(L, first);
        lua_pushinteger(L, pair);
        lua_pushcclosure(L, i ? reject_thenable : resolve_thenable, 2);
    }
    if (call_under(rt, L, 3, 0, first - 1)) return;
    if (promise->resolvers != pair) {
        ignore_failure(rt, L);
    } else {
        promise->resolvers++;
        promise_fail(rt, L, first, promise);
    }
}

// Gives the promise at `index` the outcome of the one at `source_index`.
static void forward(Runtime *rt, lua_State *L, int index, Promise *promise, int source_index) {
    Promise *source = lua_touserdata(L, source_index);
    if (source->state == REJECTED) {
        promise_take_failure(L, source_index, source);
        promise_reject(rt, L, index, promise);
        return;
    }
    promise_resolve(rt, L, index, promise,
                    UNLIKELY(source->role == ROLE_FRAME)
                        ? promise_carry_frame(rt, L, source_index, source, promise)
                        : promise_peek_values(L, source_index, source));
}

// The reaction of andThen and catch: calls the handler for the source's outcome, if there is one.
ALWAYS_INLINE void call_handler(Runtime *rt, lua_State *L, int index, Promise *promise,
                                Promise *source) {
    int source_index = index + 1;
    bool fulfilled = source->state == FULFILLED;
    Role role = promise->role;
    if (role == (fulfilled ? ROLE_CATCH : ROLE_THEN)) {
        forward(rt, L, index, promise, source_index);
        return;
    }
    lua_getiuservalue(L, index, !fulfilled && role == ROLE_THEN_CATCH ? SLOT_SECOND : SLOT_ROLE);
    if (role == ROLE_THEN_CATCH) clear_slot(L, index, SLOT_SECOND);
    if (!fulfilled) source->seen = source->handled = true;
    if (call_under(rt, L, promise_take_values(L, source_index, source), LUA_MULTRET, index - 1))
        promise_resolve(rt, L, index, promise, lua_gettop(L) - source_index);
    else
        promise_fail(rt, L, index, promise);
}

// As the standard has it: resolve(Promise.resolve(handler()).then(() => the outcome before)).
static void call_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    int source_index = index + 1, result_index = index + 2, replay_index = index + 3;
    lua_getiuservalue(L, index, SLOT_ROLE);
    promise->role = ROLE_NONE;
    if (!call_under(rt, L, 0, 1, index - 1)) {
        promise_fail(rt, L, index, promise);
        return;
    }
    Promise *source = lua_touserdata(L, source_index);
    if (rt->scope->cancelled) { // by the handler, which must not hide an error so
        rejection_orphan(rt, L, source_index, source, rt->scope);
        return;
    }
    Promise *result = promise_of(rt, L, 1);
    Promise *replay = promise_new(rt, L, ROLE_REPLAY, SLOT_ROLE);
    replay->origin = promise->origin;
    lua_pushvalue(L, source_index);
    lua_setiuservalue(L, replay_index, SLOT_ROLE);
    // So that neither a cancel nor the end of the program hides the error.
    if (source->state == REJECTED) promise_enlist(rt, L, replay_index, replay);
    promise_subscribe(rt, L, result_index, result, replay_index);
    promise_resolve(rt, L, index, promise, 1);
}

// Calls the `done` of lh_call.
static void tell_host(Runtime *rt, lua_State *L, int index, Promise *source) {
    lua_getiuservalue(L, index, SLOT_ROLE);
    Native *native = lua_touserdata(L, -1);
    int top = lua_gettop(L);
    lua_pushboolean(L, source->state == FULFILLED);
    if (source->state == FULFILLED) {
        promise_take_values(L, index + 1, source);
    } else {
        promise_take_failure(L, index + 1, source);
        traceback_to_text(L);
    }
    native_run(rt, L, native, lua_gettop(L) - top, true);
}

// The reaction of an element, which is that of the combinator or group that it stands for.
static void react_as_element(Runtime *rt, lua_State *L, int index, const Promise *element,
                             Promise *source) {
    lua_Integer place = element->element_place;
    lua_getiuservalue(L, index, SLOT_ROLE);
    Promise *whole = lua_touserdata(L, -1);
    if (race_is_put_off(rt, L, index, whole)) return;
    lua_replace(L, index);
    if (whole->role != ROLE_GROUP)
        combinator_react(rt, L, index, whole, source, place);
    else if (whole->state == PENDING && !whole->is_stopped)
        group_react(rt, L, index, true);
}

void promise_react(Runtime *rt, lua_State *L, int index, Promise *promise, Promise *source) {
    int source_index = index + 1;
    if (UNLIKELY(promise->state != PENDING || promise->is_stopped)) return;
    switch ((Role)promise->role) {
    case ROLE_THEN:
    case ROLE_CATCH:
    case ROLE_THEN_CATCH: call_handler(rt, L, index, promise, source); return;
    case ROLE_FINALLY: call_finally(rt, L, index, promise); return;
    case ROLE_ELEMENT: react_as_element(rt, L, index, promise, source); return;
    case ROLE_ALL:
    case ROLE_ALL_SETTLED: combinator_react(rt, L, index, promise, source, source->place); return;
    case ROLE_NATIVE: tell_host(rt, L, index, source); return;
    case ROLE_CLEANUP: cleanup_react(rt, L, index, promise); return;
    case ROLE_GROUP: group_react(rt, L, index, false); return;
    case ROLE_REPLAY:
        lua_getiuservalue(L, index, SLOT_ROLE);
        source_index += source->state == FULFILLED;
        break;
    case ROLE_TIMEOUT:
        promise->role = ROLE_NONE; // it stays pending if the value has become a thenable
        if (promise->timer) task_drop(rt, promise->timer);
        break;
    default: break;
    }
    forward(rt, L, index, promise, source_index);
}
