#include "bind/work/uncaught.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/work/handlers.h"

#define CALLS_FOR_A_REPORT 10

// value, traceback, promise or nil, runtime -> whether a handler took it
static int offer_to_handlers(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 4);
    bool is_rejection = !lua_isnil(L, 3);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 3);
    bool taken = is_rejection && handlers_call(rt, L, "unhandledRejection", 2, true);
    // Where a rejection would stop the process, Node makes an uncaught error of it.
    if (!taken && (!is_rejection || current_loop(rt)->schedule.profile.stops_on_rejection)) {
        lua_pushvalue(L, 1);
        lua_pushstring(L, is_rejection ? "unhandledRejection" : "uncaughtException");
        taken = handlers_call(rt, L, "uncaughtException", 2, false);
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
        bool taken = lua_toboolean(L, -1);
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

static int nest_calls(lua_State *L) {
    lua_Integer more = lua_tointeger(L, 1);
    lua_pushcfunction(L, nest_calls);
    lua_pushinteger(L, more - 1);
    if (more) lua_call(L, 1, 0);
    return 0;
}

// An overflow of the C stack is caught where there is no room to report it, so that waits for a
// job.
void report_uncaught(Runtime *rt, lua_State *L) {
    luaL_checkstack(L, 2, NULL);
    lua_pushcfunction(L, nest_calls);
    lua_pushinteger(L, CALLS_FOR_A_REPORT);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK) {
        report_uncaught_now(rt, L);
        return;
    }
    lua_pop(L, 1);
    Loop *loop = failing_loop(rt);
    microjob_add(rt, L, &loop->root, schedule_tick_queue(&loop->schedule), ACTION_REPORT, 2, 0);
}

void report_unhandled(Runtime *rt, lua_State *L, int promise_index) {
    lua_pushvalue(L, promise_index);
    report(rt, L, LH_UNHANDLED_REJECTION);
}
