// Runs a main function, and reports one that can never finish: see main.h.
#include "bind/run/main.h"

#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/census.h"
#include "bind/promise/frame_values.h"

#define MOST_NAMED 10

// Adds the other functions that wait to the traceback on top.
static void add_others(Runtime *rt, lua_State *L, const Promise *main) {
    int text = lua_gettop(L), named = 0;
    lua_Integer count = census_push(rt, L, current_loop(rt));
    for (lua_Integer i = 1; i <= count && named <= MOST_NAMED; i++, lua_settop(L, text + 1)) {
        lua_rawgeti(L, -1, i);
        Promise *promise = lua_touserdata(L, -1);
        census_push_place(L, promise);
        if (promise == main || lua_isnil(L, -1)) continue;
        bool is_paused = scope_paused_by(promise_scope(rt, promise)) != NULL;
        lua_pushfstring(
            L, "%s%s\n\t%s%s", luaL_optstring(L, text, ""),
            named ? "" : "\nalso waiting:", named < MOST_NAMED ? lua_tostring(L, -1) : "...",
            is_paused && named < MOST_NAMED ? " (paused)" : "");
        lua_replace(L, text);
        named++;
    }
    lua_settop(L, text);
}

void report_if_stalled(Runtime *rt, lua_State *L, int index) {
    Promise *promise = to_promise(rt, L, index);
    if (!promise || promise->state != PENDING || !promise->is_main) return;
    promise->is_main = false;
    census_push_place(L, promise);
    if (lua_isnil(L, -1))
        lua_pushliteral(
            L, "the main script waits for a promise that can never settle: no work is left");
    else
        lua_pushfstring(L, "%s: this await can never finish: no work is left that could settle it",
                        lua_tostring(L, -1));
    lua_remove(L, -2);
    if (async_thread(promise))
        traceback_push(L, async_thread(promise), 1);
    else
        lua_pushnil(L);
    add_others(rt, L, promise);
    census_add_groups(rt, L, current_loop(rt));
    report_directly(rt, L, LH_STALLED);
}

void raise_if_failed(Runtime *rt, lua_State *L, Loop *loop) {
    if (rt->closed) raise_closed(L);
    if (rt->watchdog.abort) raise_abort(rt, L);
    if (!has_failure(loop)) return;
    failure_take(rt, L, loop);
    raise_failure(L, false);
}

lh_status drive_or_raise(Runtime *rt, lua_State *L, Limits limits) {
    Loop *loop = current_loop(rt);
    activation_check(rt, L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lh_status status = drive(rt, L, loop, limits);
    raise_if_failed(rt, L, loop);
    return status;
}

int run_main(Runtime *rt, lua_State *L, int index, Limits limits) {
    Loop *loop = current_loop(rt);
    schedule_restart(&loop->schedule);
    loop->said_before_exit = false;
    Promise *main = lua_isnil(L, index) ? NULL : async_call(rt, L, index, 0, CALL_MAIN);
    int promise_index = lua_gettop(L);
    if (drive_or_raise(rt, L, limits) != LH_IDLE) return -1;
    if (!main) return 0;
    report_if_stalled(rt, L, promise_index);
    raise_if_failed(rt, L, loop);
    return main->state == FULFILLED ? promise_take_values(L, promise_index, main) : 0;
}
