// loophost.run: drives the loop to its end, under options that hold for that time.
#include "bind/lib/run.h"

#include "bind/base/arguments.h"
#include "bind/base/hints.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/run/main.h"
#include "bind/work/handlers.h"

#include <string.h>

#define USAGE "loophost.run(main, { profile = ..., clock = ... })"

// The position of an option's value among the first `count` names, or `absent` if it is nil.
static int read_choice(lua_State *L, int index, const char *option, const char *const names[],
                       int count, int absent) {
    int type = push_option(L, index, option), choice = type == LUA_TNIL ? absent : -1;
    for (int i = 0; i < count && type == LUA_TSTRING; i++)
        if (strcmp(lua_tostring(L, -1), names[i]) == 0) choice = i;
    if (choice < 0)
        luaL_error(L, "unknown %s '%s'; write %s%s%s or %s", option, luaL_tolstring(L, -1, NULL),
                   names[0], count > 2 ? ", " : "", count > 2 ? names[1] : "", names[count - 1]);
    lua_pop(L, 1);
    return choice;
}

void read_run_options(lua_State *L, int index, RunOptions *options, bool allows_host_clock) {
    options->profile =
        read_choice(L, index, "profile", profile_names, PROFILE_COUNT, (int)options->profile);
    options->clock = read_choice(L, index, "clock", clock_names, HOST_CLOCK + allows_host_clock,
                                 (int)options->clock);
}

void check_run_options(lua_State *L, int index, RunOptions *options) {
    static const char *const names[] = {"profile", "clock", NULL};
    check_option_names(L, index, names, USAGE);
    read_run_options(L, index, options, false);
}

void apply_run_options(Schedule *schedule, RunOptions options) {
    if (options.profile != schedule->profile.name)
        schedule_set_profile(schedule, profile_like(&schedule->profile, options.profile));
    if (options.clock == schedule->clock.kind) return;
    clock_switch(&schedule->clock, options.clock);
    if (options.clock != REAL_CLOCK)
        clock_set_epoch(&schedule->clock, clock_start(&schedule->clock));
}

// The protected part of `run`. Its arguments are the main function, or nil, and the runtime.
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
    bool is_nested = rt->activation || rt->host.entries;
    if ((is_nested && (loop->raises || !is_main_script(rt))) || loop != &rt->base)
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
    bool raised_before = loop->raises; // as under a driver
    apply_run_options(schedule, options);
    if (!is_nested) hooks_follow_main(rt, false);
    loop->raises = true;
    lua_pushcfunction(L, traceback_boundary);
    lua_pushcfunction(L, run_to_end);
    lua_pushvalue(L, 1);
    lua_pushlightuserdata(L, rt);
    bool succeeded = call_guarded(rt, L, 3, LUA_MULTRET);
    loop->raises = raised_before;
    rt->host.run_has_raised = !succeeded;
    schedule_set_profile(schedule, &profile);
    if (options.clock != before.clock) clock_switch(&schedule->clock, before.clock);
    clock_set_epoch(&schedule->clock, epoch);
    schedule_restart(schedule);
    if (!succeeded && rt->host.is_stock) hint_add_to_message(L);
    if (!succeeded) raise_failure(L, false);
    return lua_gettop(L) - 2;
}

// loophost.driver where a host has attached the loop. Elsewhere module/driver.c replaces it.
static int refuse_driver(lua_State *L) {
    return luaL_error(L, "this program drives the loop itself, so a script needs no driver: what "
                         "it schedules will run");
}

void run_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"run", run}, {"driver", refuse_driver}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
