#include "bind/base/watchdog.h"

#include "bind/base/runtime.h"
#include "bind/base/traceback.h"
#include "bind/base/unwind.h"

#include <stdlib.h>

#define CLOSING_TIME SECOND

static void hook(lua_State *L, lua_Debug *event);

void watchdog_alert(lua_State *thread) { lua_sethook(thread, hook, LUA_MASKCOUNT, 1); }

void watchdog_relax(const Runtime *rt, lua_State *thread) {
    bool watches = rt && !rt->closed && (rt->watchdog.limit || rt->watchdog.busy_limit);
    lua_sethook(thread, watches ? hook : NULL, LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
}

bool is_watchdog_hook(lua_Hook other) { return other == hook; }

void watchdog_condemn(Runtime *rt, lua_State *L) {
    rt->watchdog.is_condemned = true;
    call_attention(rt);
    watchdog_alert(L);
}

void watchdog_start(Runtime *rt, double limit_ms) {
    if (limit_ms <= 0) return;
    rt->watchdog.limit = time_add(time_from_ms(limit_ms), 1);
    watchdog_relax(rt, rt->main); // new coroutines copy it
}

void watchdog_stop(Runtime *rt) {
    if (lua_gethook(rt->main) == hook) watchdog_relax(NULL, rt->main);
}

// A debugger's or a coverage tool's hook is left in place.
Time watchdog_limit_scenario(Runtime *rt, lua_State *L, Time limit) {
    Time before = rt->watchdog.busy_limit;
    rt->watchdog.busy_limit = limit;
    rt->watchdog.busy_since = 0;
    if (!lua_gethook(L) || lua_gethook(L) == hook) watchdog_relax(rt, L);
    if (rt->watchdog.abort || atomic_load(&rt->watchdog.interrupted)) watchdog_alert(L);
    return before;
}

bool watchdog_take_scenario_abort(Runtime *rt, lua_State *L) {
    if (rt->watchdog.abort != ABORT_SCENARIO) return false;
    rt->watchdog.abort = ABORT_NONE;
    rt->watchdog.busy_since = 0;
    shelf_push(rt, L, SHELF_ABORT_TRACEBACK);
    lua_pushnil(L);
    shelf_set(rt, L, SHELF_ABORT_TRACEBACK);
    return true;
}

void abort_if_interrupted(Runtime *rt) {
    if (!atomic_load(&rt->watchdog.interrupted)) return;
    atomic_store(&rt->watchdog.interrupted, false);
    // A second interrupt stops what the first has let run.
    rt->watchdog.closing_until = rt->watchdog.abort ? 0 : system_time() + CLOSING_TIME;
    rt->watchdog.abort = ABORT_INTERRUPT;
    rt->watchdog.interrupts++;
    call_attention(rt);
}

// A job is timed from the first check in it, so that short jobs never read the clock.
static bool has_overrun(Runtime *rt) {
    if (!rt->watchdog.limit || rt->watchdog.limit == NEVER) return false;
    Time now = system_time();
    if (!rt->watchdog.job_started) rt->watchdog.job_started = now;
    return now - rt->watchdog.job_started >= rt->watchdog.limit;
}

// Processor time, so that neither a loaded machine nor a blocking call fails a test.
static bool is_stuck(Runtime *rt) {
    if (!rt->watchdog.busy_limit) return false;
    Time now = system_thread_time();
    if (!rt->watchdog.busy_since) rt->watchdog.busy_since = now;
    return now - rt->watchdog.busy_since >= rt->watchdog.busy_limit;
}

void push_abort_message(const Runtime *rt, lua_State *L, Abort abort) {
    if (abort == ABORT_INTERRUPT)
        lua_pushliteral(L, "interrupted");
    else if (abort == ABORT_SCENARIO)
        lua_pushliteral(L, "the scenario does not end");
    else
        lua_pushfstring(L,
                        abort == ABORT_RUNAWAY
                            ? "the watchdog stopped ticks or microtasks that went on queueing each "
                              "other for more than %f ms; let others run with "
                              "await(Promise.delay(0)) or await(loophost.nextFrame())"
                            : "the watchdog stopped a callback that ran for more than %f ms",
                        (lua_Number)rt->host.config.watchdog_ms);
    if (abort != ABORT_INTERVAL) return;
    lua_pushfstring(L, ", %d times in a row, and has cleared its interval", MOST_STRIKES);
    lua_concat(L, 2);
}

bool interrupt_lets_close(Runtime *rt, const lua_State *L) {
    return rt->watchdog.abort == ABORT_INTERRUPT && rt->activation && rt->activation->thread == L &&
           system_time() < rt->watchdog.closing_until;
}

void raise_abort(Runtime *rt, lua_State *L) {
    watchdog_alert(L);
    push_abort_message(rt, L, rt->watchdog.abort);
    if (interrupt_lets_close(rt, L)) unwind_raise(rt, L);
    lua_error(L);
    abort();
}

static Abort find_abort(Runtime *rt) {
    if (rt->watchdog.is_condemned) return ABORT_RUNAWAY;
    if (has_overrun(rt)) return ABORT_WATCHDOG;
    return is_stuck(rt) ? ABORT_SCENARIO : ABORT_NONE;
}

void watchdog_check(Runtime *rt, lua_State *L) {
    Watchdog *watchdog = &rt->watchdog;
    if (!rt->host.entries) return; // the host's own call into Lua
    bool is_new = !watchdog->abort;
    abort_if_interrupted(rt);
    if (!watchdog->abort) watchdog->abort = find_abort(rt);
    if (!watchdog->abort) return;
    if (is_new) {
        call_attention(rt);
        for (const Activation *outer = rt->activation; outer; outer = outer->parent)
            if (outer->from) watchdog_alert(outer->from);
        if (watchdog->abort <= ABORT_RUNAWAY && !watchdog->culprit)
            (watchdog->culprit = rt->scope)->refs++;
        traceback_push(L, L, 0);
        shelf_set(rt, L, SHELF_ABORT_TRACEBACK);
    } else if (interrupt_lets_close(rt, L) && rt->activation->floor && lua_gethook(L) != hook) {
        return;
    }
    raise_abort(rt, L);
}

static void hook(lua_State *L, lua_Debug *event) {
    (void)event;
    Runtime *rt = runtime_push(L);
    lua_pop(L, 1);
    // Relaxed first, so that an interrupt that comes in between is not undone.
    if (!rt || rt->closed || lua_gethookcount(L) == 1 ||
        !(rt->watchdog.limit || rt->watchdog.busy_limit))
        watchdog_relax(rt, L);
    if (rt && !rt->closed) watchdog_check(rt, L);
}

void watchdog_interrupt(Runtime *rt) {
    atomic_store(&rt->watchdog.interrupted, true);
    call_attention(rt);
    uintptr_t thread = atomic_load(&rt->watchdog.thread);
    if (!system_pause_thread(thread)) return;
    watchdog_alert(rt->main);
    for (const Activation *activation = rt->activation; activation;
         activation = activation->parent) {
        watchdog_alert(activation->from);
        if (activation->thread) watchdog_alert(activation->thread);
    }
    system_resume_thread(thread);
}

Abort watchdog_end_abort(Watchdog *watchdog) {
    Abort abort = watchdog->abort;
    watchdog->abort = ABORT_NONE;
    watchdog->job_started = 0;
    watchdog->is_condemned = false;
    return abort;
}
