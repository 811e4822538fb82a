// Finds who takes an error that no script has caught: see uncaught.h.
#include "bind/work/uncaught.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/work/gather.h"
#include "bind/work/handlers.h"

#define CALLS_FOR_A_REPORT 10

// Whether the scope has an onError, which then takes the failure on top. If the handler fails, that
// is one more error, for the scopes outside.
static bool offer_to_scope(Runtime *rt, lua_State *L, Scope *scope) {
    int top = lua_gettop(L);
    scope_push(rt, L, scope);
    bool is_taken = false;
    if (lua_getiuservalue(L, -1, SCOPE_ON_ERROR) != LUA_TNIL) {
        lua_pushvalue(L, top - 1);
        lua_pushvalue(L, top);
        traceback_to_text(L);
        is_taken = scope_call(rt, L, scope->parent, 2, 0);
        if (!is_taken) {
            scope_push(rt, L, scope->parent);
            report_uncaught_in(rt, L);
        }
    }
    lua_settop(L, top);
    return is_taken;
}

// value, traceback, runtime -> whether a scope took it
static int offer_to_scopes(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 3);
    lua_settop(L, 2);
    Scope *scope = rt->scope;
    const Scope *gatherer = is_nonfatal(rt, L, 1) ? NULL : scope_gatherer(scope);
    for (; scope->parent && !rt->closed; scope = scope->parent) {
        if (gatherer && scope->gathers) {
            scope_gather_failure(rt, L, scope);
            break;
        }
        // What fails during a stop goes to that stop's promise, past the handlers that it stops.
        bool is_passed = gatherer && gatherer->cancelled && scope->cancelled;
        if (!is_passed && offer_to_scope(rt, L, scope)) break;
    }
    lua_pushboolean(L, scope->parent != NULL);
    return 1;
}

// Node follows a handled error with an empty immediate, so that a turn will come for what is left.
// Not from "beforeExit", which that would bring again and again.
static void add_turn(Runtime *rt, lua_State *L) {
    Loop *loop = current_loop(rt);
    if (rt->closed || !loop->schedule.profile.errors_cut || loop->said_before_exit) return;
    lua_pushcfunction(L, do_nothing);
    task_schedule(rt, task_new(rt, L, &loop->root, TASK_IMMEDIATE, ACTION_CALL, 1, 0), 0);
    loop->turns_added++;
}

// value, traceback, promise or nil, runtime -> whether a handler took it
static int offer_to_handlers(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 4);
    if (rt->scope->parent) {
        lua_pushcfunction(L, offer_to_scopes);
        lua_pushvalue(L, 1);
        lua_pushvalue(L, 2);
        lua_pushvalue(L, 4);
        lua_call(L, 3, 1);
        if (lua_toboolean(L, -1)) return 1;
    }
    bool is_rejection = !lua_isnil(L, 3);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 3);
    bool taken = is_rejection && handlers_call(rt, L, "unhandledRejection", 2, true);
    // Where a rejection would stop the process, Node makes an uncaught error of it.
    if (!taken && (!is_rejection || current_loop(rt)->schedule.profile.stops_on_rejection)) {
        lua_pushvalue(L, 1);
        lua_pushstring(L, is_rejection ? "unhandledRejection" : "uncaughtException");
        taken = handlers_call(rt, L, "uncaughtException", 2, false);
        if (taken) add_turn(rt, L);
    }
    lua_pushboolean(L, taken);
    return 1;
}

// Pops value, traceback, promise or nil.
static void report(Runtime *rt, lua_State *L, lh_error_kind kind) {
    if (!lua_checkstack(L, LUA_MINSTACK)) {
        lua_pop(L, 3);
        report_no_memory(rt);
        return;
    }
    // No handler may take a lack of memory, or an endless queue would collect garbage for ever.
    if (rt->closed || rt->watchdog.abort || is_no_memory(rt, L, -3)) {
        lua_pop(L, 1);
        report_directly(rt, L, (int)kind);
        return;
    }
    lua_pushcfunction(L, offer_to_handlers);
    for (int i = 0; i < 3; i++) lua_pushvalue(L, -4);
    lua_pushlightuserdata(L, rt);
    if (call_guarded(rt, L, 4, 1)) {
        // The host has heard of a runaway already, if a group or a cancel now fails by it.
        bool taken =
            lua_toboolean(L, -1) || (kind == LH_UNHANDLED_REJECTION && is_runaway_error(L, -4));
        lua_pop(L, taken ? 4 : 2);
        if (!taken) report_directly(rt, L, (int)kind);
        return;
    }
    // The handler itself failed. Both errors are told, in the order in which they happened.
    lua_remove(L, -3);
    lua_rotate(L, -4, 2);
    report_directly(rt, L, (int)kind);
    report_directly(rt, L, LH_UNCAUGHT_ERROR | ALWAYS_FATAL);
}

void report_uncaught_now(Runtime *rt, lua_State *L) {
    lua_pushnil(L);
    report(rt, L, LH_UNCAUGHT_ERROR);
}

// Pops value, traceback, promise or nil, scope.
static void report_in(Runtime *rt, lua_State *L, lh_error_kind kind) {
    Scope *outer = rt->scope, *scope = scope_ref(rt, L);
    rt->scope = scope;
    report(rt, L, kind);
    scope_enter(rt, outer);
    scope_unref(rt, scope);
}

static int nest_calls(lua_State *L) {
    lua_Integer more = lua_tointeger(L, 1);
    lua_pushcfunction(L, nest_calls);
    lua_pushinteger(L, more - 1);
    if (more) lua_call(L, 1, 0);
    return 0;
}

// An overflow of the C stack is caught where there is no room to report it, so that waits for a
// tick.
void report_uncaught_in(Runtime *rt, lua_State *L) {
    luaL_checkstack(L, 2, NULL);
    lua_pushcfunction(L, nest_calls);
    lua_pushinteger(L, CALLS_FOR_A_REPORT);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK) {
        lua_pushnil(L);
        lua_insert(L, -2);
        report_in(rt, L, LH_UNCAUGHT_ERROR);
        return;
    }
    lua_pop(L, 1);
    lua_pushboolean(L, false);
    Loop *loop = failing_loop(rt);
    microjob_add(rt, L, &loop->root, schedule_tick_queue(&loop->schedule), ACTION_REPORT, 4, 0);
}

void report_uncaught(Runtime *rt, lua_State *L) {
    luaL_checkstack(L, 1, NULL);
    scope_push(rt, L, rt->scope);
    report_uncaught_in(rt, L);
}

void report_if_failure(Runtime *rt, lua_State *L) {
    if (is_given_up(L, -2))
        lua_pop(L, 2);
    else
        report_uncaught(rt, L);
}

void report_unhandled_in(Runtime *rt, lua_State *L, int promise_index) {
    lua_pushvalue(L, promise_index);
    lua_insert(L, -2);
    report_in(rt, L, LH_UNHANDLED_REJECTION);
}

void run_report(Runtime *rt, lua_State *L) {
    if (!lua_toboolean(L, -1)) {
        lua_pushnil(L);
        lua_replace(L, -2);
        lua_insert(L, -2);
        report_in(rt, L, LH_UNCAUGHT_ERROR);
        return;
    }
    lua_pop(L, 1);
    lua_pushcfunction(L, offer_to_scopes);
    lua_insert(L, -4);
    lua_pushlightuserdata(L, rt);
    lua_insert(L, -2);
    scope_run(rt, L, 3, 0);
}
