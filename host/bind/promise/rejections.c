#include "bind/promise/rejections.h"

#include "bind/base/errors.h"
#include "bind/work/handlers.h"
#include "bind/work/uncaught.h"

#define IN_A_TASK RING_KINDS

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

// The group that would fail with it.
static Scope *open_group(const Promise *promise) {
    Scope *group = promise->scoped ? promise->extras->scope->group : NULL;
    while (group && group->has_ended) group = group->parent->group;
    return group;
}

static void let_group_go(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->stays_group = false;
    open_group(promise)->unjudged--;
    lua_getiuservalue(L, index, SLOT_SCOPE);
    scope_unref(rt, scope_ref(rt, L)); // which has the group reviewed, if that was all
}

static bool fail_group(Runtime *rt, lua_State *L, int index, Promise *promise) {
    Scope *group = promise->extras->scope;
    if (!group->anchor) return false;
    promise_peek_failure(L, index);
    promise->seen = promise->handled = offer_to_scope(rt, L, group);
    lua_pop(L, 2);
    return promise->seen;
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
    } else if (!promise->fails_group || !fail_group(rt, L, index, promise)) {
        queue_for(rt, L, index, QUEUE_REJECTIONS, ACTION_NOTICE);
        promise->has_notice = true;
        Scope *group = open_group(promise);
        if (!group || promise->stays_group || promise->handled) return;
        promise->stays_group = true;
        group->unjudged++;
    }
}

void rejection_orphan(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->state != REJECTED || promise->seen || !promise->handled) return;
    lua_getiuservalue(L, index, SLOT_RESULT);
    bool is_error = !is_loop_refusal(rt, L, -1);
    lua_pop(L, 1);
    if (!is_error) return;
    promise->handled = false;
    rejection_track(rt, L, index, promise);
}

static void report(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->seen = true;
    promise_peek_failure(L, index);
    if (current_loop(rt)->is_shutting_down && is_cancellation(rt, L, -2)) {
        lua_pop(L, 2);
        return;
    }
    lua_getiuservalue(L, index, SLOT_SCOPE);
    report_unhandled_in(rt, L, index);
}

void rejection_report(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->stays_group) let_group_go(rt, L, index, promise);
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
    if (promise->stays_group) let_group_go(rt, L, index, promise);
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
    if (promise->handled && promise->stays_group) let_group_go(rt, L, index, promise);
    if (promise->handled && !(is_fixed && action == ACTION_JUDGE && !promise->seen)) return;
    if (action == ACTION_REPORTED) {
        promise->reported = true;
    } else if (promise->stays_group || (promise->seen && !promise->handled)) {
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
