// Judges rejections as each profile does: see rejections.h.
#include "bind/promise/rejections.h"

#include "bind/base/errors.h"
#include "bind/work/gather.h"
#include "bind/work/handlers.h"
#include "bind/work/uncaught.h"

#define IN_A_TASK RING_KINDS
#define MOST_STARVED 32 // see is_starving

// Outside every scope: cancelling one must not hide an error that has already happened.
static void queue_for(Runtime *rt, lua_State *L, int index, RingKind queue, Action action) {
    const Promise *promise = lua_touserdata(L, index);
    Scope *root = &promise_scope(rt, promise)->loop->root;
    if (root->cancelled) return;
    lua_pushvalue(L, index);
    if (queue != IN_A_TASK) {
        microjob_add(rt, L, root, queue, action, 1, 0);
        return;
    }
    TaskRef ref = task_new(rt, L, root, TASK_IMMEDIATE, action, 1, 0);
    if (ref && action == ACTION_JUDGE) // a browser judges a whole batch in one task
        task_of(rt, ref)->joined = schedule_send_rejection(&root->loop->schedule);
    task_schedule(rt, ref, 0);
}

static bool rejections_wait(const Runtime *rt) {
    return current_loop(rt)->schedule.profile.rejections_wait;
}

// Whether a group would fail with the rejection. That is judged at once under every profile.
static bool is_in_group(Runtime *rt, const Promise *promise) {
    return promise->member && scope_gatherer(task_scope(rt, promise->member));
}

// Gives the failure of a rejected promise to a scope that gathers. With `is_final`, no script can
// get it from the promise any more.
static void gather(Runtime *rt, lua_State *L, int index, Promise *promise, Scope *gatherer,
                   bool is_final) {
    promise_peek_failure(L, index);
    lua_getiuservalue(L, index, SLOT_SCOPE);
    if (is_final)
        lua_pushnil(L);
    else
        lua_pushvalue(L, index);
    scope_gather(rt, L, gatherer);
    promise->seen |= is_final;
    promise_mark_handled(rt, L, index, promise);
}

// Whether the promise at `index` is one of many in a row that a lack of memory has rejected. Where
// each function that runs out frees enough for the next, their checkpoint would never end, and so
// they would never be judged.
static bool is_starving(Runtime *rt, lua_State *L, int index) {
    lua_getiuservalue(L, index, SLOT_RESULT);
    bool is_starved = is_no_memory(rt, L, -1);
    lua_pop(L, 1);
    return is_starved && ++rt->starved_rejections % MOST_STARVED == 0;
}

void rejection_track(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (rt->watchdog.abort || promise->seen) { // the abort itself is reported
        promise->seen = true;
    } else if (promise->is_main) {
        promise_take_failure(L, index, promise);
        // A caller that waits for the function's values must learn that there are none.
        if (current_loop(rt)->raises)
            report_directly(rt, L, LH_UNCAUGHT_ERROR);
        else
            report_uncaught(rt, L);
    } else if (promise->fails_group && rt->scope == promise->extras->scope && rt->scope->gathers) {
        gather(rt, L, index, promise, rt->scope, true);
    } else if (is_starving(rt, L, index)) {
        promise_take_failure(L, index, promise);
        report_directly(rt, L, LH_UNHANDLED_REJECTION);
    } else {
        queue_for(rt, L, index, QUEUE_REJECTIONS, ACTION_NOTICE);
        promise->has_notice = true;
        // Until it is handled or judged, its group waits for it, and a stop would take it along.
        if (promise_scope(rt, promise)->parent) promise_enlist(rt, L, index, promise);
    }
}

void rejection_orphan(Runtime *rt, lua_State *L, int index, Promise *promise, Scope *scope) {
    if (promise->state != REJECTED || promise->seen) return;
    lua_getiuservalue(L, index, SLOT_RESULT);
    bool is_failure = !is_given_up(L, -1);
    lua_pop(L, 1);
    Scope *gatherer = scope_gatherer(scope);
    if (gatherer && gatherer->cancelled && is_failure) {
        gather(rt, L, index, promise, gatherer, false);
    } else if (gatherer && gatherer->cancelled) {
        promise_mark_handled(rt, L, index, promise);
    } else if (is_failure && promise->handled) {
        promise->handled = false;
        rejection_track(rt, L, index, promise);
    }
}

void failures_drop_known(lua_State *L, int list) {
    int known = lua_gettop(L) + 1, record = known + 1;
    lua_Integer length = (lua_Integer)lua_rawlen(L, list), kept = 0;
    lua_newtable(L);
    for (lua_Integer i = 1; i <= length; i++, lua_settop(L, known)) {
        lua_rawgeti(L, list, i);
        lua_pushnil(L);
        lua_rawseti(L, list, i);
        lua_getiuservalue(L, record, FAILURE_PROMISE);
        const Promise *promise = lua_touserdata(L, -1);
        if (promise && promise->seen) continue;
        // Neither nil nor NaN can be a key.
        if (lua_getiuservalue(L, record, FAILURE_VALUE) != LUA_TNIL && lua_rawequal(L, -1, -1)) {
            lua_pushvalue(L, -1);
            if (lua_rawget(L, known) != LUA_TNIL) continue;
            lua_copy(L, known, -1);
            lua_rawset(L, known);
        }
        lua_settop(L, record);
        lua_rawseti(L, list, ++kept);
    }
    lua_pop(L, 1);
}

// Pushes the scope to blame for the failure whose record is at `record`. A group that has ended
// means nothing to a host, so the scope around it stands for it.
static void push_culprit(lua_State *L, int record) {
    lua_getiuservalue(L, record, FAILURE_SCOPE);
    for (const Scope *scope;
         (scope = lua_touserdata(L, -1)) && scope->group == scope && !scope->gathers;) {
        lua_getiuservalue(L, -1, SCOPE_PARENT);
        lua_replace(L, -2);
    }
}

void failures_report(Runtime *rt, lua_State *L, int promise_index) {
    int list = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    failures_drop_known(L, list);
    for (lua_Integer i = 1; !rt->closed && lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
        lua_getiuservalue(L, list + 1, FAILURE_VALUE);
        lua_getiuservalue(L, list + 1, FAILURE_TRACEBACK);
        push_culprit(L, list + 1);
        if (promise_index)
            report_unhandled_in(rt, L, promise_index);
        else
            report_uncaught_in(rt, L);
        lua_settop(L, list);
    }
    lua_settop(L, list - 1);
}

// Reports an unhandled rejection. That of a group or a cancel is reported as each of its failures.
static void report(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->seen = true;
    promise_leave_scope(rt, promise);
    if (promise->role == ROLE_GROUP) {
        if (lua_getiuservalue(L, index, SLOT_SECOND) == LUA_TTABLE) {
            failures_report(rt, L, index);
            return;
        }
        lua_pop(L, 1);
    }
    promise_peek_failure(L, index);
    if ((current_loop(rt)->is_shutting_down && is_cancellation(rt, L, -2)) ||
        is_runaway_error(L, -2)) {
        lua_pop(L, 2);
        return;
    }
    lua_getiuservalue(L, index, SLOT_SCOPE);
    report_unhandled_in(rt, L, index);
}

void rejection_report(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_leave_scope(rt, promise);
    if (promise->handled || promise->seen) return;
    promise->reported = true;
    report(rt, L, index, promise);
}

// Most are handled at once, or a list of them in order. Forgetting those keeps a long
// checkpoint from holding them all.
static bool drop_notice(Runtime *rt, lua_State *L, const Promise *promise) {
    Loop *loop = current_loop(rt);
    Ring *ring = &loop->schedule.rings[QUEUE_REJECTIONS];
    ValueQueue *values = &loop->values[QUEUE_REJECTIONS];
    if (ring->added <= loop->schedule.judged_until || rt->observer) return false;
    if (values_drop_last(values, promise)) {
        ring_drop_last(ring);
    } else if (ring->taken >= loop->schedule.judged_until && values_start_with(values, promise)) {
        values_take(rt, L, values, 1);
        lua_pop(L, 1);
        ring_take(ring);
    } else {
        return false;
    }
    scope_unref(rt, &loop->root);
    return true;
}

void rejection_retract(Runtime *rt, lua_State *L, int index, Promise *promise) {
    rt->starved_rejections = 0;
    promise_leave_scope(rt, promise);
    if (promise->reported) {
        promise->reported = false;
        queue_for(rt, L, index, rejections_wait(rt) ? IN_A_TASK : QUEUE_HANDLED, ACTION_HANDLED);
        return;
    }
    if (!promise->has_notice) return;
    promise->has_notice = false;
    if (!drop_notice(rt, L, promise)) promise->skips_notice = true;
}

void run_rejection_job(Runtime *rt, lua_State *L, Action action, int index) {
    Promise *promise = lua_touserdata(L, index);
    rt->starved_rejections = 0;
    if (action == ACTION_HANDLED) {
        handlers_call(rt, L, "rejectionHandled", 1, true);
        return;
    }
    if (action == ACTION_NOTICE && promise->skips_notice) {
        promise->skips_notice = false;
        return;
    }
    if (action == ACTION_NOTICE) promise->has_notice = false;
    Schedule *schedule = &current_loop(rt)->schedule;
    bool is_fixed = schedule->profile.fixes_rejections;
    if (promise->handled) promise_leave_scope(rt, promise);
    if (promise->handled && !(is_fixed && action == ACTION_JUDGE && !promise->seen)) return;
    if (action == ACTION_REPORTED) {
        promise->reported = true;
    } else if (is_in_group(rt, promise) || (promise->seen && !promise->handled)) {
        rejection_report(rt, L, index, promise);
    } else if (action == ACTION_NOTICE && is_fixed) {
        // A second pass reports them, when the whole batch has been looked at.
        queue_for(rt, L, index, QUEUE_REJECTIONS, ACTION_JUDGE);
        schedule_judge_all(schedule);
    } else if (action == ACTION_NOTICE && rejections_wait(rt)) {
        queue_for(rt, L, index, IN_A_TASK, ACTION_JUDGE);
    } else {
        // A browser says nothing more of a promise that is handled within the report's checkpoint.
        if (rejections_wait(rt))
            queue_for(rt, L, index, QUEUE_REJECTIONS, ACTION_REPORTED);
        else
            promise->reported = !promise->handled;
        report(rt, L, index, promise);
    }
}
