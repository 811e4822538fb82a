// The count hook that times jobs, and the errors with which it stops them.
#include "bind/base/watchdog.h"

#include "bind/base/runtime.h"
#include "bind/base/traceback.h"
#include "bind/base/unwind.h"

#include <stdlib.h>
#include <string.h>

#define RUNAWAY_MESSAGE "the watchdog stopped ticks or microtasks that went on queueing each other"
#define CLOSING_TIME SECOND
// A tool's hook that takes this long is taken to wait for a person, at a breakpoint.
#define SHORTEST_PAUSE (20 * MILLISECOND)

static void hook(lua_State *L, lua_Debug *event);
static void shared_hook(lua_State *L, lua_Debug *event);

void watchdog_alert(lua_State *thread) { lua_sethook(thread, hook, LUA_MASKCOUNT, 1); }

void watchdog_relax(Runtime *rt, lua_State *thread) {
    bool watches = !rt->closed && (rt->watchdog.limit || rt->watchdog.busy_limit);
    const ToolHook *tool = rt->watchdog.limit ? tool_hook_of(rt, thread) : NULL;
    bool counts_sooner = tool && tool->count > 0 && tool->count < INSTRUCTIONS_PER_CHECK;
    int count = counts_sooner ? tool->count : INSTRUCTIONS_PER_CHECK;
    if (!tool)
        lua_sethook(thread, watches ? hook : NULL, LUA_MASKCOUNT, count);
    else if (watches)
        lua_sethook(thread, shared_hook, tool->mask | LUA_MASKCOUNT, count);
    else
        lua_sethook(thread, tool->call, tool->mask, tool->count);
}

bool is_watchdog_hook(lua_Hook other) { return other == hook; }
bool is_shared_hook(lua_Hook other) { return other == shared_hook; }

void watchdog_condemn(Runtime *rt, lua_State *L) {
    rt->watchdog.is_condemned = true;
    call_attention(rt);
    watchdog_alert(L);
}

void watchdog_start(Runtime *rt, double limit_ms) {
    if (limit_ms <= 0) return;
    rt->watchdog.limit = time_add(time_from_ms(limit_ms), 1);
    hooks_follow_main(rt, true);
}

void watchdog_stop(Runtime *rt) {
    lua_Hook current = lua_gethook(rt->main);
    if (current == hook || current == shared_hook) watchdog_relax(rt, rt->main);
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
    shelf_clear(rt, SHELF_ABORT_TRACEBACK);
    return true;
}

// Whether a deferred function is running, or a <close> handler in a stop.
static bool is_cleaning_up(const Runtime *rt) {
    const Scope *scope = rt->scope;
    while (scope && !scope->is_shield) scope = scope->parent;
    return scope || (rt->activation && rt->activation->cleaning);
}

void abort_if_interrupted(Runtime *rt) {
    if (!atomic_load(&rt->watchdog.interrupted)) return;
    atomic_store(&rt->watchdog.interrupted, false);
    if (atomic_exchange(&rt->watchdog.spares_cleanup, false) && is_cleaning_up(rt)) return;
    atomic_store(&rt->watchdog.interrupts_soon, false);
    // A second interrupt stops what the first has let run.
    rt->watchdog.closing_until = rt->watchdog.abort ? 0 : system_time() + CLOSING_TIME;
    rt->watchdog.abort = ABORT_INTERRUPT;
    rt->watchdog.interrupts++;
    call_attention(rt);
}

// While a tool's hook runs: leaves out of the job's time what looks like a stop at a breakpoint.
static void forgive_pause(Watchdog *watchdog, Time now) {
    Time span = now - watchdog->tool_since;
    watchdog->tool_since = now;
    if (span < SHORTEST_PAUSE) return;
    if (watchdog->job_started) watchdog->job_started += span;
    watchdog->runaway.looked_at = 0;
}

// A job is timed from the first check in it, so that short jobs never read the clock.
static bool has_overrun(Runtime *rt) {
    if (!rt->watchdog.limit || rt->watchdog.limit == NEVER) return false;
    Time now = system_time();
    if (rt->watchdog.tool_since) forgive_pause(&rt->watchdog, now);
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
                            ? RUNAWAY_MESSAGE
                            " for more than %f ms; let others run with "
                            "await(Promise.delay(0)) or await(loophost.nextFrame())"
                            : "the watchdog stopped a callback that ran for more than %f ms",
                        (lua_Number)rt->host.config.watchdog_ms);
    if (abort != ABORT_INTERVAL) return;
    lua_pushfstring(L, ", %d times in a row, and has cleared its interval", MOST_STRIKES);
    lua_concat(L, 2);
}

bool is_runaway_error(lua_State *L, int index) {
    return lua_type(L, index) == LUA_TSTRING &&
           strncmp(lua_tostring(L, index), RUNAWAY_MESSAGE, strlen(RUNAWAY_MESSAGE)) == 0;
}

bool interrupt_lets_close(Runtime *rt, const lua_State *L) {
    return rt->watchdog.abort == ABORT_INTERRUPT && rt->activation && rt->activation->thread == L &&
           system_time() < rt->watchdog.closing_until;
}

void raise_abort(Runtime *rt, lua_State *L) {
    watchdog_alert(L);
    if (is_ending_runaway(&rt->watchdog))
        lua_pushliteral(L, RUNAWAY_MESSAGE);
    else
        push_abort_message(rt, L, rt->watchdog.abort);
    if (interrupt_lets_close(rt, L)) unwind_raise(rt, L);
    lua_error(L);
    abort();
}

// Why the running job must stop, if it must.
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
    if (is_new) { // stop the threads that have resumed this one too, and note where and whose it is
        call_attention(rt);
        for (const Activation *outer = rt->activation; outer; outer = outer->parent)
            if (outer->from) watchdog_alert(outer->from);
        if (watchdog->abort <= ABORT_RUNAWAY && !watchdog->culprit)
            (watchdog->culprit = rt->scope)->refs++;
        if (!is_ending_runaway(watchdog)) {
            traceback_push(L, L, 0);
            shelf_set(rt, L, SHELF_ABORT_TRACEBACK);
        }
    } else if (interrupt_lets_close(rt, L) && rt->activation->floor && lua_gethook(L) != hook) {
        return; // a <close> handler is running, under the hook of unwind.c
    }
    raise_abort(rt, L);
}

// The hook of a thread that has no tool, and of one that has been alerted.
static void hook(lua_State *L, lua_Debug *event) {
    (void)event;
    Runtime *rt = runtime_push(L);
    lua_pop(L, 1);
    // Relaxed first, so that an interrupt that comes in between is not undone.
    if (rt->closed || lua_gethookcount(L) == 1 || !(rt->watchdog.limit || rt->watchdog.busy_limit))
        watchdog_relax(rt, L);
    if (!rt->closed) watchdog_check(rt, L);
}

// Whether the tool has asked for this event. Its count may span several of the watchdog's.
static bool is_for_tool(ToolHook *tool, lua_State *L, int event) {
    if (!(tool->mask & 1 << (event == LUA_HOOKTAILCALL ? LUA_HOOKCALL : event))) return false;
    if (event != LUA_HOOKCOUNT) return true;
    tool->left -= lua_gethookcount(L);
    if (tool->left > 0) return false;
    tool->left += tool->count;
    return true;
}

// The hook of a thread that has both the watchdog and a tool. It calls the tool's hook directly, so
// that the tool finds the levels of the stack where it expects them.
static void shared_hook(lua_State *L, lua_Debug *event) {
    Runtime *rt = runtime_push(L); // stays on the stack, whatever the tool does to the loop
    Watchdog *watchdog = &rt->watchdog;
    ToolHook *tool = tool_hook_of(rt, L);
    if (!tool || rt->closed) watchdog_relax(rt, L);
    lua_Hook call = tool && is_for_tool(tool, L, event->event) ? tool->call : NULL;
    if (event->event == LUA_HOOKCOUNT && !rt->closed) watchdog_check(rt, L);
    if (!call) return;
    // Lua drops a count event that falls inside a script's hook, and in a steady loop each one may.
    if (event->event != LUA_HOOKCOUNT && rt->host.entries && lua_gethook(L) == shared_hook &&
        (has_overrun(rt) || atomic_load(&watchdog->interrupted)))
        watchdog_alert(L);
    watchdog->tool_since = system_time();
    call(L, event);
    if (watchdog->tool_since) forgive_pause(watchdog, system_time());
    watchdog->tool_since = 0;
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
