#include "bind/watchdog.h"

#include "bind/async.h"
#include "bind/failure.h"
#include "bind/traceback.h"

#include <stdlib.h>
#include <time.h>

#define INSTRUCTIONS_PER_CHECK 1000

static void hook(lua_State *L, lua_Debug *event);

void watchdog_alert(lua_State *thread) { lua_sethook(thread, hook, LUA_MASKCOUNT, 1); }

static void relax(const Runtime *rt, lua_State *thread) {
    bool watches = rt && !rt->closed && (rt->watchdog || rt->busy_limit);
    lua_sethook(thread, watches ? hook : NULL, LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
}

void watchdog_start(Runtime *rt, double limit_ms) {
    if (limit_ms <= 0) return;
    rt->watchdog = time_add(time_from_ms(limit_ms), 1);
    relax(rt, rt->main); // new coroutines copy it
}

void watchdog_stop(Runtime *rt) {
    if (lua_gethook(rt->main) == hook) relax(NULL, rt->main);
}

// A debugger's or a coverage tool's hook is left in place.
Time watchdog_limit_scenario(Runtime *rt, lua_State *L, Time limit) {
    Time before = rt->busy_limit;
    rt->busy_limit = limit;
    rt->busy_since = 0;
    if (!lua_gethook(L) || lua_gethook(L) == hook) relax(rt, L);
    if (rt->abort || atomic_load(&rt->interrupted)) watchdog_alert(L);
    return before;
}

bool watchdog_take_scenario_abort(Runtime *rt, lua_State *L) {
    if (rt->abort != ABORT_SCENARIO) return false;
    rt->abort = ABORT_NONE;
    rt->busy_since = 0;
    shelf_push(rt, L, SHELF_ABORT_TRACE);
    lua_pushnil(L);
    shelf_set(rt, L, SHELF_ABORT_TRACE);
    return true;
}

void abort_if_interrupted(Runtime *rt) {
    if (!atomic_load(&rt->interrupted)) return;
    atomic_store(&rt->interrupted, false);
    rt->abort = ABORT_INTERRUPT;
    call_attention(rt);
}

// A job is timed from the first check in it, so that short jobs never read the clock.
static bool has_overrun(Runtime *rt) {
    if (!rt->watchdog || rt->watchdog == NEVER) return false;
    Time now = system_time();
    if (!rt->job_started) rt->job_started = now;
    return now - rt->job_started >= rt->watchdog;
}

// Processor time, so that neither a loaded machine nor a blocking call fails a test.
static bool is_stuck(Runtime *rt) {
    if (!rt->busy_limit) return false;
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    Time now = time_from_ms((double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6);
    if (!rt->busy_since) rt->busy_since = now;
    return now - rt->busy_since >= rt->busy_limit;
}

static void push_abort_message(const Runtime *rt, lua_State *L, Abort abort) {
    if (abort == ABORT_INTERRUPT)
        lua_pushliteral(L, "interrupted");
    else if (abort == ABORT_SCENARIO)
        lua_pushliteral(L, "the scenario does not end");
    else
        lua_pushfstring(L, "the watchdog stopped a callback that ran for more than %f ms",
                        (lua_Number)rt->config.watchdog_ms);
}

void raise_abort(Runtime *rt, lua_State *L) {
    watchdog_alert(L);
    push_abort_message(rt, L, rt->abort);
    lua_error(L);
    abort();
}

void watchdog_check(Runtime *rt, lua_State *L) {
    if (!rt->entries) return; // the host's own call into Lua
    if (!rt->abort) {
        abort_if_interrupted(rt);
        if (!rt->abort && has_overrun(rt)) rt->abort = ABORT_WATCHDOG;
        if (!rt->abort && is_stuck(rt)) rt->abort = ABORT_SCENARIO;
        if (!rt->abort) return;
        call_attention(rt);
        for (const Frame *frame = rt->frame; frame; frame = frame->parent)
            if (frame->from) watchdog_alert(frame->from);
        trace_push(L, L, 0);
        shelf_set(rt, L, SHELF_ABORT_TRACE);
    }
    raise_abort(rt, L);
}

static void hook(lua_State *L, lua_Debug *event) {
    (void)event;
    Runtime *rt = runtime_push(L);
    lua_pop(L, 1);
    // Relaxed first, so that an interrupt that comes in between is not undone.
    if (!rt || rt->closed || lua_gethookcount(L) == 1 || !(rt->watchdog || rt->busy_limit))
        relax(rt, L);
    if (rt && !rt->closed) watchdog_check(rt, L);
}

// runtime, abort -> failure
static int describe_abort(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    shelf_push(rt, L, SHELF_MAIN);
    Promise *main = to_promise(rt, L, -1);
    lua_State *awaiting = main ? async_thread(main) : NULL;
    push_abort_message(rt, L, (Abort)lua_tointeger(L, 2));
    shelf_push(rt, L, SHELF_ABORT_TRACE);
    if (lua_isnil(L, -1) && awaiting) {
        lua_pop(L, 1);
        trace_push(L, awaiting, 1);
    }
    return 2;
}

void abort_finish(Runtime *rt, lua_State *L) {
    Abort abort = rt->abort;
    rt->abort = ABORT_NONE;
    rt->job_started = 0;
    lua_pushcfunction(L, describe_abort);
    lua_pushlightuserdata(L, rt);
    lua_pushinteger(L, abort);
    if (lua_pcall(L, 2, 2, 0) != LUA_OK) lua_pushnil(L);
    if (abort == ABORT_INTERRUPT) rt->stopping = true;
    report_directly(rt, L, abort == ABORT_INTERRUPT ? LH_INTERRUPTED : LH_WATCHDOG);
    // A script that on_error called may have been stopped too. That must not stop the next one.
    if (rt->abort == ABORT_INTERRUPT) atomic_store(&rt->interrupted, true);
    rt->abort = ABORT_NONE;
    rt->job_started = 0;
    lua_pushnil(L);
    shelf_set(rt, L, SHELF_ABORT_TRACE);
}
