#include "bind/lib/run.h"

#include "bind/base/arguments.h"
#include "bind/base/hints.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/run/main.h"
#include "bind/work/handlers.h"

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
    static const char *const clocks[] = {"real", "virtual", NULL};
    if (lua_isnil(L, index)) return;
    if (!lua_istable(L, index)) raise_bad_argument(L, index, "table", USAGE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const char *option = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        if (strcmp(option, "profile") == 0)
            options->profile = check_choice(L, option, profile_names, "node, node10 or browser");
        else if (strcmp(option, "clock") == 0)
            options->clock = check_choice(L, option, clocks, "real or virtual");
        else
            luaL_error(L, "unknown option '%s'; the options are profile and clock",
                       luaL_tolstring(L, -2, NULL));
    }
}

// main, runtime
static int run_to_end(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 2);
    int count = run_main(rt, L, 1, (Limits){INT64_MAX, NEVER, .sleeps = true, .exits = true});
    if (rt->host.is_stock) { // no host will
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
    if (loop->raises || ((rt->activation || rt->host.entries) && !is_main_script(rt)) ||
        loop != &rt->base)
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
    if (schedule->disturber) options.clock = before.clock; // only the virtual clock can be explored

    Time epoch = schedule->clock.epoch;
    Profile profile = schedule->profile;
    if (options.profile != before.profile)
        schedule_set_profile(schedule, profile_like(&profile, options.profile));
    if (options.clock != before.clock) {
        clock_switch(&schedule->clock, options.clock);
        if (options.clock == VIRTUAL_CLOCK)
            clock_set_epoch(&schedule->clock, clock_start(&schedule->clock));
    }
    loop->raises = true;
    lua_pushcfunction(L, traceback_boundary);
    lua_pushcfunction(L, run_to_end);
    lua_pushvalue(L, 1);
    lua_pushlightuserdata(L, rt);
    bool succeeded = call_guarded(rt, L, 3, LUA_MULTRET);
    loop->raises = false;
    rt->host.run_has_raised = !succeeded;
    schedule_set_profile(schedule, &profile);
    if (options.clock != before.clock) clock_switch(&schedule->clock, before.clock);
    clock_set_epoch(&schedule->clock, epoch);
    schedule_restart(schedule);
    if (!succeeded && rt->host.is_stock) hint_add_to_message(L);
    if (!succeeded) raise_failure(L, false);
    return lua_gettop(L) - 2;
}

void run_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"run", run}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
