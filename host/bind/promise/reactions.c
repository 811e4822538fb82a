#include "bind/promise/reactions.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/cancel.h"
#include "bind/promise/cleanup.h"
#include "bind/promise/combinators.h"
#include "bind/promise/group.h"
#include "bind/promise/loans.h"
#include "bind/promise/rejections.h"
#include "bind/promise/requests.h"
#include "bind/work/callbacks.h"
#include "bind/work/uncaught.h"

// A pair of resolving functions works once. The first pair keeps that in the promise; a pair made
// for a thenable works while the promise's `number` is its second upvalue.
static Promise *claim(lua_State *L, bool is_numbered) {
    Promise *promise = lua_touserdata(L, lua_upvalueindex(1));
    if (UNLIKELY(promise_runtime(promise)->closed)) raise_closed(L);
    if (is_numbered ? lua_tointeger(L, lua_upvalueindex(2)) != promise->number : promise->locked)
        return NULL;
    if (is_numbered) promise->number++;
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
        promise->role = ROLE_FORWARD;
        promise_subscribe(rt, L, other, lua_touserdata(L, other), first);
        return;
    }
    uint32_t pair = promise->number; // whatever role needed it is over
    lua_pushvalue(L, other);         // the method is on top
    for (int i = 0; i < 2; i++) {
        lua_pushvalue(L, first);
        lua_pushinteger(L, pair);
        lua_pushcclosure(L, i ? reject_thenable : resolve_thenable, 2);
    }
    if (call_under(rt, L, 3, 0, first - 1)) return;
    if (promise->number != pair) {
        ignore_failure(rt, L);
    } else {
        promise->number++;
        promise_fail(rt, L, first, promise);
    }
}

// The reactions are the last thing in their job, so they return what promise_resolve_last does.
static Promise *forward(Runtime *rt, lua_State *L, int index, Promise *promise, int source_index) {
    Promise *source = lua_touserdata(L, source_index);
    if (UNLIKELY(source->role == ROLE_FRAME) && source->state == FULFILLED)
        return promise_resolve_last(rt, L, index, promise,
                                    promise_carry_frame(rt, L, source_index, source, promise));
    if (source->state == FULFILLED)
        return promise_resolve_last(rt, L, index, promise,
                                    promise_carry_values(rt, L, source_index, source, index));
    promise_take_failure(L, source_index, source);
    promise_reject(rt, L, index, promise);
    return NULL;
}

ALWAYS_INLINE Promise *call_handler(Runtime *rt, lua_State *L, int index, Promise *promise,
                                    Promise *source) {
    int source_index = index + 1;
    bool fulfilled = source->state == FULFILLED;
    Role role = promise->role;
    if (role == (fulfilled ? ROLE_CATCH : ROLE_THEN))
        return forward(rt, L, index, promise, source_index);
    lua_getiuservalue(L, index, !fulfilled && role == ROLE_THEN_CATCH ? SLOT_SECOND : SLOT_ROLE);
    if (role == ROLE_THEN_CATCH) clear_slot(L, index, SLOT_SECOND);
    if (!fulfilled) source->seen = source->handled = true;
    if (call_under(rt, L, promise_take_values(L, source_index, source), LUA_MULTRET, index - 1))
        return promise_resolve_last(rt, L, index, promise, lua_gettop(L) - source_index);
    promise_fail(rt, L, index, promise);
    return NULL;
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
        rejection_orphan(rt, L, source_index, source);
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

Promise *promise_react(Runtime *rt, lua_State *L, int index, Promise *promise, Promise *source) {
    int source_index = index + 1;
    if (UNLIKELY(promise->state != PENDING)) return NULL;
    switch ((Role)promise->role) {
    case ROLE_THEN:
    case ROLE_CATCH:
    case ROLE_THEN_CATCH: return call_handler(rt, L, index, promise, source);
    case ROLE_FINALLY: call_finally(rt, L, index, promise); return NULL;
    case ROLE_ELEMENT:
    case ROLE_ALL:
    case ROLE_ALL_SETTLED: return element_react(rt, L, index, promise, source);
    case ROLE_NATIVE: tell_host(rt, L, index, source); return NULL;
    case ROLE_CLEANUP: cleanup_react(rt, L, index, promise); return NULL;
    case ROLE_IN_LINE:
    case ROLE_ASIDE:
    case ROLE_UNWRAP: request_react(rt, L, index, promise); return NULL;
    case ROLE_REPLAY:
        lua_getiuservalue(L, index, SLOT_ROLE);
        return forward(rt, L, index, promise, source_index + (source->state == FULFILLED));
    case ROLE_TIMEOUT:
        promise->role = ROLE_NONE; // it stays pending if the value has become a thenable
        if (promise->number) task_drop(rt, promise->number);
        break;
    default: break;
    }
    return forward(rt, L, index, promise, source_index);
}

// Time-outs on time-outs go together: replaces the promise at `index` with the one that they time.
static Promise *find_timed(lua_State *L, int index) {
    Promise *source = lua_touserdata(L, index);
    while (source->role == ROLE_TIMEOUT && source->state == PENDING && source->arity == ARITY_ONE) {
        lua_getiuservalue(L, index, SLOT_ROLE);
        source = lua_touserdata(L, -1);
        lua_replace(L, index);
    }
    return source;
}

// Work that can be taken back, such as a read, is when the time-out was all that waited for it.
static void take_back(Runtime *rt, lua_State *L, int index, Promise *source) {
    if (source->state != PENDING) return;
    bool is_hosts = source->role == ROLE_HOST &&
                    ((const Native *)task_of(rt, source->number)->data)->callback.run;
    bool is_scripts = source->role == ROLE_CANCELLABLE || can_retract(source);
    if (!(is_hosts || is_scripts) || !promise_has_one_waiter(L, index, source)) return;
    if (is_hosts)
        hold_cancel(rt, L, source->number);
    else
        promise_withdraw(rt, L, index, source);
}

void run_expiry(Runtime *rt, lua_State *L, int first) {
    int timed_index = first + 1, source_index = first + 2;
    Promise *promise = lua_touserdata(L, first);
    if (promise->role != ROLE_TIMEOUT) return; // a shutdown has run out of memory halfway
    lua_getiuservalue(L, first, SLOT_ROLE);
    lua_pushvalue(L, timed_index);
    Promise *source = find_timed(L, source_index);
    TaskRef timer = promise->number;
    promise->number = 0;
    if (source->state != PENDING) return; // in time: the reaction is on its way
    promise->role = ROLE_NONE;
    lua_getiuservalue(L, first, SLOT_SECOND);
    lua_pushfstring(L, "the promise did not settle within %I ms",
                    (lua_Integer)task_of(rt, timer)->delay);
    push_error(rt, L, "ETIMEDOUT", lua_tostring(L, -1));
    traceback_push_line(L, lua_tostring(L, -3), role_extra(promise)->line, "timed out here");
    // A group passes the error on when its clean-up has ended.
    if (source->role == ROLE_GROUP && source->state == PENDING) {
        group_fail(rt, L, source_index);
        return;
    }
    rt->waiters_spent++;
    take_back(rt, L, source_index, source);
    requests_timed_out(rt, L, timed_index);
    promise_reject(rt, L, first, promise);
}
