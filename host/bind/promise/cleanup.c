#include "bind/promise/cleanup.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/await.h"
#include "bind/promise/cancel.h"
#include "bind/promise/defers.h"
#include "bind/work/uncaught.h"

// The stack of cleanup_close, once the function has started.
enum { RUNNING = 1, DEFER, ERROR };

// Its upvalues are the runtime and the function.
static int start_late(lua_State *L) {
    lua_settop(L, 0);
    return call_async_function(L);
}

// runtime, function, the promise that must settle first or nil, whether it is detached -> the
// function's promise. It runs in the shield.
static int start(lua_State *L) {
    enum { FUNCTION = 2, FIRST, DETACHED, PROMISE, WATCHER };
    Runtime *rt = lua_touserdata(L, 1);
    Promise *promise;
    if (lua_isnil(L, FIRST)) {
        promise = async_call(rt, L, FUNCTION, 0, CALL_PLAIN);
    } else {
        promise = promise_new(rt, L, ROLE_THEN_CATCH, SLOT_SECOND);
        shelf_push(rt, L, SHELF_RUNTIME);
        lua_pushvalue(L, FUNCTION);
        lua_pushcclosure(L, start_late, 2);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, PROMISE, SLOT_ROLE);
        lua_setiuservalue(L, PROMISE, SLOT_SECOND);
        promise_subscribe(rt, L, FIRST, lua_touserdata(L, FIRST), PROMISE);
    }
    if (promise->state == PENDING) {
        Promise *watcher = promise_new(rt, L, ROLE_CLEANUP, SLOT_ROLE);
        watcher->number = (uint32_t)lua_toboolean(L, DETACHED);
        promise_enlist(rt, L, WATCHER, watcher);
        promise_subscribe_top(rt, L, PROMISE, promise);
    }
    return 1;
}

// What the function has left running is its owner's from now on. Cannot raise.
static void lift_shield(Runtime *rt, lua_State *L, Scope *shield) {
    shield->is_shield = false;
    if (!shield->parent->cancelled) return;
    scope_request_review(rt, shield->parent);
    if (!scope_cancel(rt, L, shield)) report_uncaught_now(rt, L);
}

// Pops `start` and its arguments, and pushes the function's promise.
static Promise *start_in_shield(Runtime *rt, lua_State *L) {
    Scope *shield = scope_new(rt, L);
    shield->is_shield = true;
    shield->shield = shield;
    shield->is_late = rt->scope->cancelled;
    shield->shown_as = rt->scope->shown_as;
    scope_ref(rt, L);
    for (Scope *outer = rt->scope; outer->cancelled; outer = outer->parent) outer->lingers = true;
    bool succeeded = scope_call(rt, L, shield, 4, 1);
    Promise *promise = succeeded ? lua_touserdata(L, -1) : NULL;
    if (!promise || promise->state != PENDING) lift_shield(rt, L, shield);
    scope_unref(rt, shield);
    if (!promise) raise_failure(L, false);
    return promise;
}

static void report_failure(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->state != REJECTED || promise->seen) return;
    promise_take_failure(L, index, promise);
    report_uncaught(rt, L);
}

void cleanup_react(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_resolve(rt, L, index, promise, 0);
    if (promise->number || rt->scope->parent->cancelled)
        report_failure(rt, L, index + 1, lua_touserdata(L, index + 1));
    lift_shield(rt, L, rt->scope);
}

// If the function of a group is failing, that came before the failure of its clean-up.
static void fail_group_first(Runtime *rt, lua_State *L) {
    const Activation *activation = own_activation(rt, L);
    const Promise *function = activation ? activation->promise : NULL;
    if (!function || !function->fails_group || function->state != PENDING || rt->scope->cancelled)
        return;
    int top = lua_gettop(L);
    push_own_promise(L, activation);
    if (lua_getiuservalue(L, -1, SLOT_ROLE) == LUA_TUSERDATA) {
        unpack_values(L);
        offer_to_scope(rt, L, rt->scope);
    }
    lua_settop(L, top);
}

// The function has ended. Its error is raised, unless that would hide another or reach nobody.
static int finish(Runtime *rt, lua_State *L, const Activation *activation) {
    Promise *promise = lua_touserdata(L, RUNNING);
    defer_unlink(rt, L, DEFER);
    bool is_cancelled = activation && activation->cleaning;
    if (promise->state == REJECTED && !promise->seen && lua_isnil(L, ERROR) && !is_cancelled &&
        !rt->scope->cancelled) {
        promise_take_failure(L, RUNNING, promise);
        raise_failure(L, true);
    }
    if (promise->state == REJECTED && !promise->seen) fail_group_first(rt, L);
    report_failure(rt, L, RUNNING, promise);
    return 0;
}

static int resumed(lua_State *L, int status, lua_KContext context) {
    (void)status;
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    const Activation *activation = await_check(rt, L, ERROR, context, resumed);
    finish(rt, L, activation);
    if (!must_unwind(activation)) return 0;
    await_unwind(rt, L, activation, ERROR);
}

// Clean-ups that nothing can wait for still run one at a time. While a script is being stopped,
// none can start.
static void push_predecessor(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_DETACHED);
    const Promise *last = lua_touserdata(L, -1);
    if (last && last->state == PENDING && last->extras->scope->loop == current_loop(rt)) return;
    lua_pop(L, 1);
    if (rt->watchdog.abort)
        shelf_push(rt, L, SHELF_DONE);
    else
        lua_pushnil(L);
}

int cleanup_close(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    if (rt->closed) return 0;
    check_self(rt, L, SHELF_DEFER_META, "deferred clean-up", "local _ <close> = defer(fn)");
    lua_settop(L, 2);
    lua_pushnil(L);
    lua_insert(L, RUNNING);
    defer_unlink(rt, L, DEFER);
    lua_pushcfunction(L, start);
    lua_pushlightuserdata(L, rt);
    if (lua_getiuservalue(L, DEFER, DEFER_FUNCTION) == LUA_TNIL || current_loop(rt)->root.cancelled)
        return 0;
    clear_slot(L, DEFER, DEFER_FUNCTION);

    Activation *activation = own_activation(rt, L);
    bool is_interrupted = interrupt_lets_close(rt, L) && !rt->scope->cancelled;
    bool can_wait = activation && lua_isyieldable(L) && (!rt->watchdog.abort || is_interrupted) &&
                    (!rt->scope->cancelled || activation->promise->doomed);
    if (can_wait) { // it stays open, for a cancel that comes before it has ended
        push_own_promise(L, activation);
        defer_link(rt, L, DEFER);
    }
    if (can_wait && !is_interrupted)
        lua_pushnil(L);
    else
        push_predecessor(rt, L);
    lua_pushboolean(L, !can_wait);
    const Promise *promise = start_in_shield(rt, L);
    lua_replace(L, RUNNING);
    if (promise->state != PENDING) return finish(rt, L, rt->activation);
    if (!can_wait) {
        lua_pushvalue(L, RUNNING);
        shelf_set(rt, L, SHELF_DETACHED);
        call_attention(rt); // the driver forgets it
        return 0;
    }
    return (is_interrupted ? await_interrupted : await_then)(rt, L, activation, resumed);
}
