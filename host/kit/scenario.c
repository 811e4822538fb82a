#include "kit/scenario.h"

#include "bind/base/arguments.h"
#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/lib/run.h"
#include "bind/promise/async.h"
#include "bind/promise/stop.h"
#include "bind/run/entry.h"
#include "bind/run/lost_errors.h"
#include "bind/run/main.h"
#include "bind/run/shutdown.h"
#include "bind/work/agenda.h"
#include "kit/arrivals.h"
#include "kit/explore.h"
#include "kit/tracer.h"

#include <stdio.h>
#include <string.h>

#define MOST_JOBS 1000000
#define MOST_NAMED 10

typedef struct Scenario {
    Loop loop;
    Outside outside;      // its disturber, unless it has races
    char assertion[2048]; // that failed in a server's handler: its message and traceback, or ""
} Scenario;

// A server outlives the errors of its handlers. But in a search, an assertion that fails there must
// fail the run, and a client that the search itself has made vanish is no news.
static bool take_contained(Loop *loop, const lh_error *error) {
    Scenario *scenario = (Scenario *)loop;
    const char *message = error->message, *traceback = error->traceback;
    if (strstr(traceback, " 'assert'\n") || strstr(traceback, "luassert") ||
        strstr(message, "LuaUnit test FAILURE: ")) {
        if (!scenario->assertion[0])
            snprintf(scenario->assertion, sizeof scenario->assertion, "%.1000s%c%.1000s", message,
                     0, traceback);
        return true;
    }
    return strstr(message, "ECONNRESET: ") || strstr(message, "EPIPE: ");
}

// Pushes a loop, which has a reference until close_loop.
static Loop *open_loop(Runtime *rt, lua_State *L, RunOptions options) {
    Scenario *scenario = lua_newuserdatauv(L, sizeof *scenario, SCOPE_SLOTS);
    Loop *loop = &scenario->loop;
    scenario->outside = outside_make(rt);
    scenario->assertion[0] = '\0';
    *loop = (Loop){.root = {.loop = loop}, .raises = true};
    tasks_make_room(rt, L, SCHEDULE_LISTS + 4);
    lua_pushvalue(L, -1);
    scope_ref(rt, L); // the last step that can fail
    schedule_init(&loop->schedule, &rt->tasks,
                  profile_like(&current_loop(rt)->schedule.profile, options.profile),
                  options.clock);
    schedule_set_disturber(&loop->schedule, &scenario->outside.disturber);
    loop->next = rt->base.next;
    rt->base.next = loop;
    return loop;
}

static void drop_jobs(Runtime *rt, lua_State *L, Loop *loop, RingKind queue) {
    Ring *ring = &loop->schedule.rings[queue];
    while (ring_count(ring)) {
        Microjob job = ring_take(ring);
        if (rt->observer && job.action != ACTION_UNPARK)
            rt->observer->note(rt, &(Note){NOTE_DROPPED, loop, 0, queue, ring->taken - 1,
                                           job.action, .origin = job.origin});
        if (job.value_count) values_take(rt, L, &loop->values[queue], job.value_count);
        if (job.action == ACTION_NATIVE) native_free(&rt->natives, lua_touserdata(L, -1));
        lua_pop(L, job.value_count);
        scope_unref(rt, job.owner);
    }
    values_destroy(rt, &loop->values[queue]);
}

// If the cancel fails, the loop stays until the runtime ends.
static void close_loop(Runtime *rt, lua_State *L, Loop *loop) {
    stop_begin(rt, L, &loop->root, (Note){.change = "end"});
    if (loop->root.unended && !rt->closed) raise_no_memory(L);
    agenda_close(rt, loop);
    for (int queue = 0; queue < RING_KINDS; queue++) drop_jobs(rt, L, loop, queue);
    values_destroy(rt, &loop->changed);
    schedule_destroy(&loop->schedule);
    Loop **link = &rt->base.next;
    while (*link != loop) link = &(*link)->next;
    *link = loop->next;
    scope_unref(rt, &loop->root);
}

static Limits limits_to_end(Runtime *rt, bool exits) {
    return (Limits){MOST_JOBS,        NEVER,          .sleeps = true,
                    .gives_up = true, .exits = exits, .sleep_left = &current_loop(rt)->sleep_left};
}

static int refuse_busy(Runtime *rt, lua_State *L) {
    lua_pushfstring(L, "the scenario does not end: after %d jobs, work is still scheduled from",
                    MOST_JOBS);
    tracer_push_recent(rt, L, MOST_JOBS / 10);
    lua_concat(L, 2);
    return lua_error(L);
}

// After a drive that did not come to an end.
static int refuse_endless(Runtime *rt, lua_State *L) {
    const Loop *loop = current_loop(rt);
    Phase phase = loop->schedule.phase;
    if (phase != PHASE_WAIT && phase != PHASE_FIRST_WAIT) return refuse_busy(rt, L);
    bool is_for_ever = loop->sleep_left > 0 || outside_of(&loop->schedule)->is_deadlocked;
    lua_pushfstring(L, "the scenario does not end: %s for",
                    is_for_ever ? "it would wait for ever" : "its timeout passed while it waited");
    int named = 0;
    for (TaskRef ref = 0; named < MOST_NAMED && (ref = tasks_after(&rt->tasks, ref));) {
        if (!task_of(rt, ref)->keeps_alive || task_scope(rt, ref)->loop != loop) continue;
        origin_push(rt, L, task_origin(rt, ref));
        lua_pushfstring(L, "\n\t%s (%s)", luaL_optstring(L, -1, "?"),
                        task_kind_name(task_of(rt, ref)));
        lua_remove(L, -2);
        lua_concat(L, 2);
        named++;
    }
    return lua_error(L);
}

// main, runtime
static int run_scenario(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 2);
    int count = run_main(rt, L, 1, limits_to_end(rt, true));
    if (count < 0) return refuse_endless(rt, L);
    loop_report_lost_errors(rt, L); // those of a scope that is still paused
    raise_if_failed(rt, L, current_loop(rt));
    return count;
}

enum { MAIN = 1, OPTIONS, SLEEP_LIMIT, RACES, BUSY_LIMIT, TIDY, LOOP, SUCCEEDED };

// If a job was stopped, makes that the scenario's failure.
static bool was_stuck(Runtime *rt, lua_State *L) {
    if (!watchdog_take_scenario_abort(rt, L)) return false;
    lua_insert(L, SUCCEEDED + 1);
    lua_settop(L, SUCCEEDED + 1);
    return true;
}

static void describe_stuck(lua_State *L) {
    lua_pushfstring(
        L, "the scenario does not end: one job has run for %s ms; the option timeout allows more",
        lua_tostring(L, BUSY_LIMIT));
    lua_insert(L, -2);
}

// Runs the function at `index` as the loop's main one.
static bool run_on(Runtime *rt, lua_State *L, Loop *loop, int index) {
    loop->sleep_left = time_from_ms(lua_tonumber(L, SLEEP_LIMIT));
    lua_pushcfunction(L, run_scenario);
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, rt);
    return scope_call(rt, L, &loop->root, 2, LUA_MULTRET);
}

// runtime, grace
static int run_deferred(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    loop_shut_down(rt, L, time_from_ms(lua_tonumber(L, 2)));
    return 0;
}

// Whether clean-up may run. If the scenario has failed already, later failures are let go.
static bool may_clean_up(Runtime *rt, lua_State *L, Loop *loop) {
    int top = lua_gettop(L);
    for (; !loop->ran_out && has_failure(loop); lua_settop(L, top)) failure_take(rt, L, loop);
    return !rt->closed && !rt->watchdog.abort;
}

// The clean-up that needs the loop to run: `tidy` after a failure, and what is still deferred.
static void clean_up(Runtime *rt, lua_State *L, Loop *loop) {
    int top = lua_gettop(L);
    if (!loop->ran_out && !lua_isnil(L, TIDY) && may_clean_up(rt, L, loop))
        run_on(rt, L, loop, TIDY);
    lua_settop(L, top);
    if (!rt->has_deferred || !may_clean_up(rt, L, loop)) return;
    lua_pushcfunction(L, run_deferred);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, SLEEP_LIMIT);
    if (!scope_call(rt, L, &loop->root, 2, 0)) loop->out_of_memory = true;
    lua_settop(L, top);
}

static int isolate_traced(lua_State *L) {
    Runtime *rt = runtime_of(L);
    RunOptions options = {current_loop(rt)->schedule.profile.name, VIRTUAL_CLOCK};
    check_run_options(L, OPTIONS, &options);
    races_check(L, RACES);
    activation_check(rt, L);
    Loop *loop = open_loop(rt, L, options);
    // Only now, since a finalizer may have run a scenario with these races.
    Races *races = lua_touserdata(L, RACES);
    if (races && races->replies.late) races = NULL;
    Outside *outside = &((Scenario *)loop)->outside;
    if (races) races_attach(races, &loop->schedule);
    if (races) loop->takes_error = take_contained;

    lua_pushboolean(L, true);
    bool succeeded = run_on(rt, L, loop, MAIN);
    outside->carrier = outside_of(&loop->schedule)->carrier;
    if (races) races_detach(&loop->schedule);
    schedule_set_disturber(&loop->schedule, &outside->disturber);
    loop->ran_out = succeeded;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    bool is_stuck = was_stuck(rt, L);
    clean_up(rt, L, loop);
    close_loop(rt, L, loop);
    const char *assertion = ((Scenario *)loop)->assertion;
    if (was_stuck(rt, L) || is_stuck) {
        succeeded = false;
        describe_stuck(L);
    } else if (assertion[0]) { // what failed later has most likely followed from it
        succeeded = false;
        lua_settop(L, SUCCEEDED);
        lua_pushstring(L, assertion);
        lua_pushstring(L, assertion + strlen(assertion) + 1);
    } else if (succeeded && has_failure(loop)) { // in the clean-up
        succeeded = false;
        lua_settop(L, SUCCEEDED);
        failure_take(rt, L, loop);
    }
    values_destroy(rt, &loop->failures);
    if (!succeeded) {
        traceback_to_text(L);
        lua_pushboolean(L, false);
        lua_replace(L, SUCCEEDED);
    }
    return lua_gettop(L) - LOOP;
}

// isolate(main, options, ms that it may sleep, races or nil, ms that one job may run, [tidy],
// [is hasty]) -> true, main's values; or false, the first error, its traceback. After a failure,
// `tidy` runs on the same loop, until it raises. Origins are kept meanwhile, so that a failure can
// be explained, unless it is hasty.
static int isolate(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, MAIN, "a function as the scenario");
    bool keeps_origins = !lua_toboolean(L, TIDY + 1);
    lua_settop(L, TIDY);
    Time limit = time_from_ms(lua_tonumber(L, BUSY_LIMIT));
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushcclosure(L, isolate_traced, 1);
    lua_insert(L, 1);
    if (keeps_origins) tracer_ref(rt, L);
    entry_begin(rt); // the stock interpreter has made none
    Time outer_limit = watchdog_limit_scenario(rt, L, limit);
    int status = lua_pcall(L, TIDY, LUA_MULTRET, 0);
    watchdog_limit_scenario(rt, L, outer_limit);
    entry_end(rt, L);
    if (keeps_origins) tracer_unref(rt);
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static Schedule *check_scenario(Runtime *rt, lua_State *L) {
    Loop *loop = current_loop(rt);
    if (loop == &rt->base || !is_main_script(rt) || loop->root.cancelled)
        luaL_error(L, "time moves by hand only in a scenario's own function, not in a callback");
    if (loop->schedule.clock.kind != VIRTUAL_CLOCK)
        luaL_error(L, "time moves by hand only on the virtual clock");
    schedule_begin_checkpoint(&loop->schedule); // the scenario may itself be a microtask
    return &loop->schedule;
}

// For the time of the call, the scenario is its loop's host.
static void advance_by(Runtime *rt, lua_State *L, Schedule *schedule, Time span) {
    Loop *loop = current_loop(rt);
    activation_check(rt, L);
    Races *races = races_find(schedule);
    if (races) {
        races->slips.all_matter = true;
        arrivals_note_move(races, false);
    }
    outside_renew_grace(schedule);
    clock_switch(&schedule->clock, HOST_CLOCK);
    clock_allow(&schedule->clock, span);
    lh_status status = drive(rt, L, loop, (Limits){MOST_JOBS, NEVER, .endless = true});
    if (races) arrivals_note_move(races, true);
    bool arrived = schedule->clock.now >= schedule->clock.ceiling;
    bool has_spun = schedule->phase == PHASE_BETWEEN_TURNS;
    clock_switch(&schedule->clock, VIRTUAL_CLOCK);
    if (status == LH_ERROR || rt->watchdog.abort || rt->closed)
        drive_or_raise(rt, L, (Limits){.span = NEVER});
    if (status == LH_BUSY && !(arrived && has_spun)) refuse_busy(rt, L);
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
    schedule_disturb(schedule, MOMENT_TIME_USED);
    Time deadline = schedule_deadline(schedule), now = schedule->clock.now;
    if (deadline != NEVER) advance_by(rt, L, schedule, deadline > now ? deadline - now : 0);
    lua_pushboolean(L, deadline != NEVER);
    return 1;
}

static int run_all(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_scenario(rt, L);
    return drive_or_raise(rt, L, limits_to_end(rt, false)) == LH_IDLE ? 0 : refuse_endless(rt, L);
}

static int profile(lua_State *L) {
    lua_pushstring(L, profile_names[current_loop(runtime_of(L))->schedule.profile.name]);
    return 1;
}

void scenario_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"isolate", isolate}, {"advance", advance}, {"next", next},
                                         {"runAll", run_all},  {"profile", profile}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
