#include "bind/run.h"

#include "bind/arguments.h"
#include "bind/async.h"
#include "bind/events.h"
#include "bind/failure.h"
#include "bind/module.h"
#include "bind/traceback.h"
#include "bind/watchdog.h"

#include <string.h>

#define USAGE "loophost.run(main, { profile = ..., clock = ... })"

static int check_choice(lua_State *L, const char *option, const char *const names[],
                        const char *choices) {
    const char *name = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    for (int i = 0; names[i]; i++)
        if (strcmp(name, names[i]) == 0) return i;
    return luaL_error(L, "unknown %s '%s'; write %s", option, luaL_tolstring(L, -1, NULL), choices);
}

void check_run_options(lua_State *L, int index, RunOptions *options) {
    static const char *const profiles[] = {"node", "node10", "browser", NULL};
    static const char *const clocks[] = {"real", "virtual", NULL};
    if (lua_isnil(L, index)) return;
    if (!lua_istable(L, index)) raise_bad_argument(L, index, "table", USAGE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const char *option = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        if (strcmp(option, "profile") == 0)
            options->profile = check_choice(L, option, profiles, "node, node10 or browser");
        else if (strcmp(option, "clock") == 0)
            options->clock = check_choice(L, option, clocks, "real or virtual");
        else
            luaL_error(L, "unknown option '%s'; the options are profile and clock",
                       luaL_tolstring(L, -2, NULL));
    }
}

static void raise_if_failed(Runtime *rt, lua_State *L, Loop *loop) {
    if (rt->closed) raise_closed(L);
    if (rt->abort) raise_abort(rt, L);
    if (!has_failure(loop)) return;
    failure_take(rt, L, loop);
    raise_failure(L, false);
}

lh_status drive_or_raise(Runtime *rt, lua_State *L, Limits limits) {
    Loop *loop = current_loop(rt);
    frame_check(rt, L);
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

int run_to_end(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 2);
    int count = run_main(rt, L, 1, (Limits){INT64_MAX, NEVER, .sleeps = true, .exits = true});
    if (rt->made_by_require) { // no host will
        luaL_checkstack(L, LUA_MINSTACK, NULL);
        handlers_exit(rt, L, exit_code(rt, L));
        raise_if_failed(rt, L, current_loop(rt));
    }
    return count < 0 ? 0 : count;
}

static int run(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Loop *loop = current_loop(rt);
    Schedule *schedule = &loop->schedule;
    if (loop->raises || ((rt->frame || rt->entries) && !is_main_script(rt)) || loop != &rt->base)
        return luaL_error(L,
                          "loophost.run cannot be called from a callback, as the loop is already "
                          "running; write async(fn)() there");
    if (schedule->clock.kind == HOST_CLOCK)
        return luaL_error(L,
                          "the host drives this loop, so loophost.run cannot; write async(fn)()");
    lua_settop(L, 2);
    if (lua_istable(L, 1) && lua_isnil(L, 2) && !is_callable(L, 1)) lua_insert(L, 1); // no main
    if (!lua_isnil(L, 1)) check_callable(L, 1, USAGE);
    RunOptions before = {schedule->profile.name, schedule->clock.kind}, options = before;
    check_run_options(L, 2, &options);
    if (schedule->races) options.clock = before.clock; // only the virtual clock can be explored

    Time epoch = schedule->clock.epoch;
    schedule->profile = *profile_get(options.profile);
    if (options.clock != before.clock) {
        clock_switch(&schedule->clock, options.clock);
        if (options.clock == VIRTUAL_CLOCK) schedule->clock.epoch = clock_start(&schedule->clock);
    }
    loop->raises = true;
    lua_pushcfunction(L, run_to_end);
    lua_pushvalue(L, 1);
    lua_pushlightuserdata(L, rt);
    bool succeeded = call_traced(rt, L, 2, LUA_MULTRET);
    loop->raises = false;
    schedule->profile = *profile_get(before.profile);
    if (options.clock != before.clock) clock_switch(&schedule->clock, before.clock);
    schedule->clock.epoch = epoch;
    schedule_restart(schedule);
    if (!succeeded) raise_failure(L, false);
    return lua_gettop(L) - 2;
}

void run_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"run", run}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
