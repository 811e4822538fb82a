// The module "loophost.internal": runs a scenario on a fresh loop, and moves its time by hand. The
// fresh loop is a scope's root, so whatever a scenario schedules is in it, and goes with it.
#include "bind/arguments.h"
#include "bind/async.h"
#include "bind/failure.h"
#include "bind/module.h"
#include "bind/native.h"
#include "bind/run.h"
#include "bind/scope.h"
#include "bind/traceback.h"

#define MOST_JOBS 1000000

// Pushes a loop, which is held until close_loop.
static Loop *open_loop(Runtime *rt, lua_State *L, RunOptions options) {
    Loop *loop = lua_newuserdatauv(L, sizeof *loop, SCOPE_SLOTS);
    tasks_make_room(rt, L, SCHEDULE_LISTS + 2);
    task_reserve(rt, L, &rt->base.root);
    loop_init(rt, loop, options.profile, options.clock);
    scope_hold(rt, L, -1);
    loop->raises = true;
    loop->next = rt->base.next;
    rt->base.next = loop;
    return loop;
}

static void drop_jobs(Runtime *rt, lua_State *L, Loop *loop, JobQueue queue) {
    JobRing *ring = &loop->schedule.rings[queue];
    while (jobs_count(ring)) {
        Job job = jobs_take(ring);
        if (job.value_count) values_take(rt, L, &loop->values[queue], job.value_count);
        if (job.action == ACTION_NATIVE) native_free(rt, lua_touserdata(L, -1));
        lua_pop(L, job.value_count);
        scope_release(rt, job.owner);
    }
    values_destroy(rt, &loop->values[queue]);
}

// If the cancel fails, the loop stays until the runtime ends.
static void close_loop(Runtime *rt, lua_State *L, Loop *loop) {
    scope_cancel(rt, L, &loop->root);
    for (int queue = 0; queue < JOB_QUEUES; queue++) drop_jobs(rt, L, loop, queue);
    values_destroy(rt, &loop->changed);
    schedule_destroy(&loop->schedule);
    Loop **link = &rt->base.next;
    while (*link != loop) link = &(*link)->next;
    *link = loop->next;
    scope_release(rt, &loop->root);
}

static int refuse_endless(lua_State *L) {
    return luaL_error(L, "the scenario does not end: work is still pending after %d jobs",
                      MOST_JOBS);
}

// main, runtime
static int run_scenario(lua_State *L) {
    Limits limits = {MOST_JOBS, NEVER, .sleeps = true, .gives_up = true, .exits = true};
    int count = run_main(lua_touserdata(L, 2), L, 1, limits);
    return count < 0 ? refuse_endless(L) : count;
}

// isolate(main, options) -> true, main's values; or false, the first error, its traceback
static int isolate(lua_State *L) {
    enum { MAIN = 1, OPTIONS, LOOP, SUCCEEDED };
    Runtime *rt = runtime_of(L);
    check_callable(L, MAIN, "a function as the scenario");
    lua_settop(L, OPTIONS);
    RunOptions options = {current_loop(rt)->schedule.profile.name, VIRTUAL_CLOCK};
    check_run_options(L, OPTIONS, &options);
    frame_check(rt, L);
    Loop *loop = open_loop(rt, L, options);

    lua_pushboolean(L, true);
    lua_pushcfunction(L, run_scenario);
    lua_pushvalue(L, MAIN);
    lua_pushlightuserdata(L, rt);
    bool succeeded = scope_call(rt, L, &loop->root, 2, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    close_loop(rt, L, loop);
    if (succeeded && has_failure(loop)) { // in the clean-up
        succeeded = false;
        lua_settop(L, SUCCEEDED);
        failure_take(rt, L, loop);
    }
    values_destroy(rt, &loop->failures);
    if (!succeeded) {
        trace_to_text(L);
        lua_pushboolean(L, false);
        lua_replace(L, SUCCEEDED);
    }
    return lua_gettop(L) - LOOP;
}

static Schedule *check_scenario(Runtime *rt, lua_State *L) {
    Loop *loop = current_loop(rt);
    if (loop == &rt->base || !is_main_script(rt, L) || loop->root.cancelled)
        luaL_error(L, "time moves by hand only in a scenario's own function, not in a callback");
    if (loop->schedule.clock.kind != VIRTUAL_CLOCK)
        luaL_error(L, "time moves by hand only on the virtual clock");
    loop->schedule.draining = QUEUE_TICKS; // the scenario may itself be a microtask
    return &loop->schedule;
}

// For the time of the call, the scenario is its loop's host.
static void advance_by(Runtime *rt, lua_State *L, Schedule *schedule, Time span) {
    Loop *loop = current_loop(rt);
    frame_check(rt, L);
    clock_switch(&schedule->clock, HOST_CLOCK);
    schedule->clock.ceiling = time_add(schedule->clock.now, span);
    lh_status status = drive(rt, L, loop, (Limits){MOST_JOBS, NEVER, .endless = true});
    bool arrived = schedule->clock.now >= schedule->clock.ceiling;
    bool has_spun = schedule->phase == PHASE_BETWEEN_TURNS;
    clock_switch(&schedule->clock, VIRTUAL_CLOCK);
    if (status == LH_ERROR || rt->abort || rt->closed)
        drive_or_raise(rt, L, (Limits){.span = NEVER});
    if (status == LH_BUSY && !(arrived && has_spun)) refuse_endless(L);
}

static int advance(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Schedule *schedule = check_scenario(rt, L);
    double ms = luaL_checknumber(L, 1);
    luaL_argcheck(L, ms >= 0 && ms < (double)DELAY_NEVER, 1, "a finite time, 0 or more, expected");
    advance_by(rt, L, schedule, time_from_ms(ms));
    return 0;
}

// Returns whether there was a timer or a frame to move to.
static int next(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Schedule *schedule = check_scenario(rt, L);
    advance_by(rt, L, schedule, 0);
    Time deadline = schedule_deadline(schedule), now = schedule->clock.now;
    if (deadline != NEVER) advance_by(rt, L, schedule, deadline > now ? deadline - now : 0);
    lua_pushboolean(L, deadline != NEVER);
    return 1;
}

static int run_all(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_scenario(rt, L);
    Limits limits = {MOST_JOBS, NEVER, .sleeps = true, .gives_up = true};
    return drive_or_raise(rt, L, limits) == LH_IDLE ? 0 : refuse_endless(L);
}

static int profile(lua_State *L) {
    static const char *const names[] = {"node", "node10", "browser"};
    lua_pushstring(L, names[current_loop(runtime_of(L))->schedule.profile.name]);
    return 1;
}

int internal_open(lua_State *L) {
    static const luaL_Reg functions[] = {{"isolate", isolate}, {"advance", advance}, {"next", next},
                                         {"runAll", run_all},  {"profile", profile}, {NULL, NULL}};
    Runtime *rt = runtime_push(L);
    if (!rt) raise_closed(L);
    lua_newtable(L);
    runtime_set_functions(rt, L, functions);
    return 1;
}
