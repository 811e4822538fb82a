#include "bind/run/shutdown.h"

#include "bind/base/errors.h"
#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/cancel.h"
#include "bind/promise/census.h"
#include "bind/promise/rejections.h"
#include "bind/run/drive.h"
#include "bind/work/handlers.h"
#include "bind/work/uncaught.h"

// ---- Shutting down ----
// The root of a loop cannot be cancelled while clean-up still needs it. So its work is given to a
// new scope, its stand-in, and that is cancelled. One that an earlier shutdown has given up on
// stays where it is: nested, they would go ever deeper.

static void adopt(Runtime *rt, lua_State *L, Scope *scope, TaskRef ref) {
    if (!scope_adopt(rt, scope, ref)) raise_no_memory(L);
}

// Pops a promise, and makes it the scope's newest member if it was the root's.
static void enlist(Runtime *rt, lua_State *L, Scope *scope) {
    tasks_make_room(rt, L, 1);
    Promise *promise = lua_touserdata(L, -1);
    if (promise->state != PENDING || promise_scope(rt, promise) != &scope->loop->root) {
        lua_pop(L, 1);
    } else if (promise->member) {
        adopt(rt, L, scope, promise->member);
        lua_pop(L, 1);
    } else if (!(promise->member = task_new_quietly(rt, L, scope, TASK_MEMBER, ACTION_NONE))) {
        raise_no_memory(L);
    }
}

static void adopt_task(Runtime *rt, lua_State *L, Scope *scope, TaskRef ref) {
    const Task *task = task_of(rt, ref);
    bool stays = task->kind == TASK_LIST || task->kind == TASK_SCOPE || task->running ||
                 (task->kind == TASK_HOLD && !hold_has_promise(rt, ref)) ||
                 task->action == ACTION_JUDGE;
    if (stays || task_scope(rt, ref) != &scope->loop->root) return;
    adopt(rt, L, scope, ref);
    // Its promise stays in the root, and must not clear this timer again.
    if (task->action == ACTION_EXPIRE)
        ((Promise *)lua_touserdata(task_store(rt, ref), task_slot(ref)))->role = ROLE_NONE;
}

static void adopt_children(Runtime *rt, lua_State *L, Scope *scope) {
    for (TaskRef ref = scope->parent->lists[LIST_CHILDREN].first, next; ref; ref = next) {
        next = task_after(rt, ref);
        Scope *child = anchored_scope(rt, ref);
        if (!child->depth) continue; // a stand-in, or the root of a scenario
        adopt(rt, L, scope, ref);
        child->parent = scope;
        scope_push(rt, L, child);
        scope_push(rt, L, scope);
        lua_setiuservalue(L, -2, SCOPE_PARENT);
        lua_pop(L, 1);
    }
}

static void adopt_groups(Runtime *rt, lua_State *L, Scope *scope) {
    lua_newtable(L);
    lua_Integer count = 0;
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        task_push_value(rt, L, ref);
        if (lua_getiuservalue(L, -1, SCOPE_PROMISE) != LUA_TNIL)
            lua_rawseti(L, -3, ++count);
        else
            lua_pop(L, 1);
        lua_pop(L, 1);
    }
    for (lua_Integer i = 1; i <= count; i++) {
        lua_rawgeti(L, -1, i);
        enlist(rt, L, scope);
    }
    lua_pop(L, 1);
}

static void adopt_microjobs(Runtime *rt, Scope *scope, Ring *ring) {
    for (uint64_t number = ring->taken; number != ring->added; number++) {
        Microjob *job = ring_at(ring, number);
        if (job->owner != scope->parent || job->action == ACTION_REPORT ||
            job->action == ACTION_REVIEW)
            continue;
        job->owner = scope;
        scope->refs++;
        scope_unref(rt, scope->parent);
    }
}

// runtime, the new scope
static int cancel_all(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = lua_touserdata(L, 2);
    Loop *loop = scope->loop;
    handlers_keep_exit(rt, L);
    lua_Integer functions = census_push(rt, L, loop);
    adopt_children(rt, L, scope);
    for (TaskRef ref = 0; (ref = tasks_after(&rt->tasks, ref));) adopt_task(rt, L, scope, ref);
    loop->next_frame = 0;
    for (lua_Integer i = 1; i <= functions; i++) {
        lua_rawgeti(L, -1, i);
        enlist(rt, L, scope);
    }
    adopt_groups(rt, L, scope);
    adopt_microjobs(rt, scope, &loop->schedule.rings[QUEUE_TICKS]);
    adopt_microjobs(rt, scope, &loop->schedule.rings[QUEUE_MICROTASKS]);
    loop->will_notify = false;
    scope_cancel_at(rt, L, 2);
    return 0;
}

static void drive_clean_up(Runtime *rt, lua_State *L, const Scope *scope, Time ends_at) {
    Loop *loop = scope->loop;
    Clock *clock = &loop->schedule.clock;
    bool is_hosts = clock->kind == HOST_CLOCK;
    if (is_hosts) clock_switch(clock, REAL_CLOCK); // the host is not there to move it
    uint64_t interrupts = rt->watchdog.interrupts;
    for (Time left; scope->lingers && !rt->closed && rt->watchdog.interrupts == interrupts &&
                    (left = ends_at - system_time()) > 0;) {
        rt->host.stopping = false; // as after an error in the clean-up
        lh_status status = drive(rt, L, loop,
                                 (Limits){INT64_MAX, left, .sleeps = true, .gives_up = true,
                                          .sleep_left = &left, .while_lingers = scope});
        if (status != LH_BUSY || rt->watchdog.abort) break;
    }
    if (is_hosts) clock_switch(clock, HOST_CLOCK);
}

static Scope *find_lingering_stand_in(const Runtime *rt, const Loop *loop) {
    for (TaskRef ref = loop->root.lists[LIST_CHILDREN].last; ref;
         ref = task_extra(&rt->tasks, ref)->prev) {
        Scope *child = anchored_scope(rt, ref);
        if (!child->depth && child->lingers) return child;
    }
    return NULL;
}

static bool finish_clean_up(Runtime *rt, lua_State *L, const Loop *loop, Time ends_at) {
    bool has_ended = true;
    for (Scope *scope; has_ended && !rt->closed && (scope = find_lingering_stand_in(rt, loop));) {
        scope_ref_idly(scope);
        drive_clean_up(rt, L, scope, ends_at);
        has_ended = !scope->lingers;
        scope_unref_idle(rt, scope);
    }
    return has_ended;
}

bool loop_shut_down(Runtime *rt, lua_State *L, Time grace) {
    Loop *loop = current_loop(rt);
    if (rt->scope != &loop->root) return false;
    lua_pushcfunction(L, cancel_all);
    lua_pushlightuserdata(L, rt);
    Scope *scope = scope_new(rt, L);
    // It stands in for the root, so it has the root's time and depth.
    scope->parent_mark = scope->depth = 0;
    scope->shown_as = NULL;
    lua_pushvalue(L, -1);
    scope_ref(rt, L);
    loop->is_shutting_down = loop->is_in_grace = true;
    if (!call_guarded(rt, L, 2, 0)) report_uncaught_now(rt, L);
    bool has_ended = finish_clean_up(rt, L, loop, time_add(system_time(), grace));
    loop->is_in_grace = false;
    scope_unref(rt, scope);
    return has_ended;
}

// ---- Errors ----

// Whether what the promise waits for might still have come. As in JavaScript, an error behind a
// wait that can never end is not raised at all. But a defer or a group is no part of JavaScript.
static bool is_cut_short(Runtime *rt, const Promise *promise, bool has_work) {
    return has_work || promise->has_defers || promise->role == ROLE_GROUP ||
           scope_paused_by(promise_scope(rt, promise));
}

// Pops the promise of an async function or a group. Reports the failure that it keeps until its
// clean-up has ended, and says whether there was one.
static bool report_kept(Runtime *rt, lua_State *L, bool has_work) {
    int index = lua_gettop(L);
    const Promise *promise = lua_touserdata(L, index);
    bool has_kept = promise && promise->state == PENDING && is_cut_short(rt, promise, has_work) &&
                    (promise->role == ROLE_ASYNC || promise->role == ROLE_GROUP) &&
                    lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TUSERDATA;
    if (has_kept) {
        unpack_values(L);
        clear_slot(L, index, SLOT_ROLE);
        lua_getiuservalue(L, index, SLOT_SCOPE);
        if (!is_loop_refusal(rt, L, -3)) report_uncaught_in(rt, L);
    }
    lua_settop(L, index - 1);
    return has_kept;
}

static void report_unwinding(Runtime *rt, lua_State *L, const Loop *loop, bool has_work) {
    lua_Integer count = census_push(rt, L, loop);
    for (lua_Integer i = 1; i <= count && !rt->closed; i++) {
        lua_rawgeti(L, -1, i);
        report_kept(rt, L, has_work);
    }
    lua_pop(L, 1);
}

// Pops a scope. The failure of a group becomes that of the group around it, so this goes outward.
static void report_groups(Runtime *rt, lua_State *L, bool has_work) {
    for (; !rt->closed && !lua_isnil(L, -1); lua_remove(L, -2)) {
        const Scope *scope = lua_touserdata(L, -1);
        lua_getiuservalue(L, -1, SCOPE_PROMISE);
        if (!report_kept(rt, L, has_work) && (scope->group == scope || !scope->group)) break;
        lua_getiuservalue(L, -1, SCOPE_PARENT);
    }
    lua_pop(L, 1);
}

static void abandon(Runtime *rt, lua_State *L, Action action, int first) {
    if (action == ACTION_NATIVE)
        native_free(&rt->natives, lua_touserdata(L, first));
    else if (action == ACTION_REPORT)
        run_report(rt, L);
    else if (action == ACTION_REVIEW)
        report_groups(rt, L, true);
    else if (action == ACTION_NOTICE || action == ACTION_JUDGE)
        rejection_report(rt, L, first, lua_touserdata(L, first));
    else
        microjob_abandon(rt, L, action, first);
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
        const Promise *promise = lua_touserdata(L, first);
        if (promise->role == ROLE_REPLAY && is_cut_short(rt, promise, has_work)) {
            lua_getiuservalue(L, first, SLOT_ROLE);
            rejection_orphan(rt, L, first + 1, lua_touserdata(L, -1));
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
    size_t dropped = drain(rt, L, loop, QUEUE_TICKS) + drain(rt, L, loop, QUEUE_MICROTASKS);
    bool has_work = dropped || loop->reviews || loop->schedule.alive || loop->schedule.awaited;
    for (TaskRef ref = 0; !rt->closed && (ref = tasks_after(&rt->tasks, ref));)
        if (task_of(rt, ref)->kind <= TASK_MEMBER && task_scope(rt, ref)->loop == loop)
            abandon_task(rt, L, ref, has_work);
    drain(rt, L, loop, QUEUE_REJECTIONS);
    if (!rt->closed) report_unwinding(rt, L, loop, has_work);
    for (TaskRef ref = 0; !rt->closed && (ref = tasks_after(&rt->tasks, ref));) {
        if (task_of(rt, ref)->kind != TASK_SCOPE || anchored_scope(rt, ref)->loop != loop) continue;
        task_push_value(rt, L, ref);
        report_groups(rt, L, has_work);
    }
    return dropped;
}
