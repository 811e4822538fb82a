// Finds the errors that are still on their way when a program ends: see lost_errors.h.
#include "bind/run/lost_errors.h"

#include "bind/promise/census.h"
#include "bind/promise/rejections.h"
#include "bind/promise/stop_outcome.h"
#include "bind/promise/withdraw.h"
#include "bind/work/gather.h"
#include "bind/work/uncaught.h"

// Whether what the promise waits for might still have come. As in JavaScript, an error behind a
// wait that can never end is not raised at all. But a defer or a group is no part of JavaScript.
static bool is_cut_short(Runtime *rt, Promise *promise, bool has_work) {
    return has_work || (promise->role == ROLE_ASYNC && function_state(promise)->has_defers) ||
           scope_paused_by(promise_scope(rt, promise));
}

// Pops a list of functions, and reports the failure of each that awaits in a <close> handler while
// that failure unwinds it.
static void report_unwinding(Runtime *rt, lua_State *L, bool has_work) {
    int list = lua_gettop(L), index = list + 1;
    lua_Integer count = (lua_Integer)lua_rawlen(L, list);
    for (lua_Integer i = 1; i <= count && !rt->closed; i++, lua_settop(L, list)) {
        lua_rawgeti(L, list, i);
        Promise *promise = lua_touserdata(L, index);
        if (!async_thread(promise) || !is_cut_short(rt, promise, has_work) ||
            !async_push_failure(L, index))
            continue;
        async_forget_failure(L, index);
        if (is_given_up(L, -2)) continue;
        lua_getiuservalue(L, index, SLOT_SCOPE);
        report_uncaught_in(rt, L);
    }
    lua_pop(L, 1);
}

// Pops a scope, and reports the failures that it has gathered. The next group or stop around it
// gathers those in turn, so this goes outward.
static void report_gathered(Runtime *rt, lua_State *L) {
    for (bool has_found = false; !rt->closed && !lua_isnil(L, -1); lua_remove(L, -2)) {
        bool has_failures = lua_getiuservalue(L, -1, SCOPE_FAILURES) != LUA_TNIL;
        lua_pop(L, 1);
        if (has_failures) stop_pass_failures_on(rt, L, lua_gettop(L));
        if (!(has_found |= has_failures)) break;
        lua_getiuservalue(L, -1, SCOPE_PARENT);
    }
    lua_pop(L, 1);
}

// For a job that will never run, whose values are on the stack from `first`.
static void abandon(Runtime *rt, lua_State *L, Action action, int first) {
    if (action == ACTION_NATIVE)
        native_free(&rt->natives, lua_touserdata(L, first));
    else if (action == ACTION_REPORT)
        run_report(rt, L);
    else if (action == ACTION_CONCLUDE)
        report_gathered(rt, L);
    else if (action == ACTION_NOTICE || action == ACTION_JUDGE)
        rejection_report(rt, L, first, lua_touserdata(L, first));
    else
        microjob_abandon(rt, L, action, first, NULL);
    lua_settop(L, first - 1);
}

// A handler may queue more, and must not keep this from ending.
static size_t drain(Runtime *rt, lua_State *L, Loop *loop, RingKind queue) {
    Ring *ring = &loop->schedule.rings[queue];
    size_t count = ring_count(ring);
    for (size_t left = count; left > 0 && ring_count(ring) && !rt->closed; left--) {
        int first = lua_gettop(L) + 1;
        Microjob job = ring_take(ring);
        if (job.value_count) values_take(rt, L, &loop->values[queue], job.value_count);
        scope_unref(rt, job.owner);
        abandon(rt, L, job.action, first);
    }
    return count;
}

// The values of a task that will never run, or a `finally` that has yet to pass an error on.
static void abandon_task(Runtime *rt, lua_State *L, TaskRef ref, bool has_work) {
    int first = lua_gettop(L) + 1;
    Action action = task_of(rt, ref)->action;
    if (task_of(rt, ref)->kind == TASK_MEMBER) {
        task_push(rt, L, ref);
        Promise *promise = lua_touserdata(L, first);
        if (promise && promise->role == ROLE_REPLAY && is_cut_short(rt, promise, has_work)) {
            lua_getiuservalue(L, first, SLOT_ROLE);
            rejection_orphan(rt, L, first + 1, lua_touserdata(L, -1), NULL);
        }
    } else if (action == ACTION_JUDGE || action == ACTION_REACT || action == ACTION_RESUME) {
        task_push(rt, L, ref);
        abandon(rt, L, action, first);
    }
    lua_settop(L, first - 1);
}

size_t loop_report_lost_errors(Runtime *rt, lua_State *L) {
    Loop *loop = current_loop(rt);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    census_push(rt, L,
                loop); // now, as a function is garbage once the job that resumes it is dropped
    size_t dropped = drain(rt, L, loop, QUEUE_TICKS) + drain(rt, L, loop, QUEUE_MICROTASKS);
    bool has_work = dropped || loop->agenda.first || loop->schedule.alive || loop->schedule.awaited;
    for (TaskRef ref = 0; !rt->closed && (ref = tasks_after(&rt->tasks, ref));)
        if (task_of(rt, ref)->kind <= TASK_MEMBER && task_scope(rt, ref)->loop == loop)
            abandon_task(rt, L, ref, has_work);
    drain(rt, L, loop, QUEUE_REJECTIONS);
    report_unwinding(rt, L, has_work);
    for (TaskRef ref = 0; !rt->closed && (ref = tasks_after(&rt->tasks, ref));) {
        if (task_of(rt, ref)->kind != TASK_SCOPE || anchored_scope(rt, ref)->loop != loop) continue;
        task_push_value(rt, L, ref);
        report_gathered(rt, L);
    }
    return dropped;
}
