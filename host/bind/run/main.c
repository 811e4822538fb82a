#include "bind/run/main.h"

#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"

void report_if_stalled(Runtime *rt, lua_State *L, int index) {
    Promise *promise = to_promise(rt, L, index);
    if (!promise || promise->state != PENDING || !promise->is_main) return;
    promise->is_main = false;
    lua_State *thread = async_thread(promise);
    lua_Debug call = {.currentline = -1};
    for (int level = 1; thread && call.currentline < 0 && lua_getstack(thread, level, &call);
         level++)
        lua_getinfo(thread, "Sl", &call);
    if (call.currentline < 0) {
        lua_pushliteral(
            L, "the main script waits for a promise that can never settle: no work is left");
        lua_pushnil(L);
    } else {
        lua_pushfstring(L,
                        "%s:%d: this await can never finish: no work is left that could settle it",
                        call.short_src, call.currentline);
        traceback_push(L, thread, 1);
    }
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
    const Promise *main = lua_isnil(L, index) ? NULL : async_call(rt, L, index, 0, true);
    int promise_index = lua_gettop(L);
    if (drive_or_raise(rt, L, limits) != LH_IDLE) return -1;
    if (!main) return 0;
    report_if_stalled(rt, L, promise_index);
    raise_if_failed(rt, L, loop);
    return main->state == FULFILLED ? promise_push_values(L, promise_index, main) : 0;
}
