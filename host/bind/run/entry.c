// Begins and ends a call from the host, and reports an abort: see entry.h.
#include "bind/run/entry.h"

#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/census.h"
#include "bind/run/runaway.h"

// runtime, abort -> failure
static int describe_abort(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    shelf_push(rt, L, SHELF_MAIN);
    Promise *main = to_promise(rt, L, -1);
    lua_State *awaiting = main ? async_thread(main) : NULL;
    push_abort_message(rt, L, (Abort)lua_tointeger(L, 2));
    shelf_push(rt, L, SHELF_ABORT_TRACEBACK);
    if (lua_isnil(L, -1) && awaiting) {
        lua_pop(L, 1);
        traceback_push(L, awaiting, 1);
        census_add_groups(rt, L, &rt->base);
    }
    return 2;
}

// value, traceback, runtime
static int queue_report(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 3);
    Loop *loop = current_loop(rt);
    lua_pop(L, 1);
    scope_push(rt, L, rt->scope);
    lua_pushboolean(L, true);
    microjob_add(rt, L, &loop->root, schedule_tick_queue(&loop->schedule), ACTION_REPORT, 4, 0);
    return 0;
}

// The host always hears of the watchdog. The groups and onError handlers around the current scope
// do too, in a job of their own. The failure stays on top.
static void tell_scopes(Runtime *rt, lua_State *L) {
    lua_pushcfunction(L, queue_report);
    lua_pushvalue(L, -3);
    lua_pushvalue(L, -3);
    lua_pushlightuserdata(L, rt);
    if (lua_pcall(L, 3, 0, 0) != LUA_OK) lua_pop(L, 1);
}

void abort_finish(Runtime *rt, lua_State *L) {
    bool is_news = runaway_judge_abort(rt);
    Abort abort = watchdog_end_abort(&rt->watchdog);
    lua_pushcfunction(L, describe_abort);
    lua_pushlightuserdata(L, rt);
    lua_pushinteger(L, abort);
    if (lua_pcall(L, 2, 2, 0) != LUA_OK) lua_pushnil(L);
    if (abort == ABORT_INTERRUPT) rt->host.stopping = true;
    Scope *outer = rt->scope, *culprit = rt->watchdog.culprit;
    rt->watchdog.culprit = NULL;
    if (culprit) rt->scope = culprit;
    if (is_news && culprit && culprit->parent && abort != ABORT_INTERRUPT) tell_scopes(rt, L);
    if (is_news)
        report_directly(rt, L, abort == ABORT_INTERRUPT ? LH_INTERRUPTED : LH_WATCHDOG);
    else
        lua_pop(L, 2);
    scope_enter(rt, outer);
    if (culprit) scope_unref(rt, culprit);
    // A script that on_error called may have been stopped too. That must not stop the next one.
    if (watchdog_end_abort(&rt->watchdog) == ABORT_INTERRUPT) watchdog_interrupt(rt);
    shelf_clear(rt, SHELF_ABORT_TRACEBACK);
}

void entry_begin(Runtime *rt) {
    if (!rt->host.entries++) watchdog_enter(&rt->watchdog);
}

void entry_end(Runtime *rt, lua_State *L) {
    if (rt->host.entries == 1 && rt->watchdog.abort) abort_finish(rt, L);
    if (--rt->host.entries == 0) {
        rt->host.stopping = false;
        scopes_cool(rt);
    }
    call_attention(rt); // an outer drive has not seen what this one has
}
