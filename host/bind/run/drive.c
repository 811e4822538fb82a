#include "bind/run/drive.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/cancel.h"
#include "bind/promise/defers.h"
#include "bind/promise/group.h"
#include "bind/promise/prefetch.h"
#include "bind/promise/reactions.h"
#include "bind/promise/rejections.h"
#include "bind/run/entry.h"
#include "bind/run/runaway.h"
#include "bind/work/callbacks.h"
#include "bind/work/changes.h"
#include "bind/work/dispatch.h"
#include "bind/work/handlers.h"
#include "bind/work/pause.h"
#include "bind/work/timing.h"
#include "bind/work/uncaught.h"

// An interrupt between two jobs has no line to show, so up to this many may start, to be stopped.
#define GRACE_JOBS 64

typedef struct Drive {
    Progress progress;
    Runtime *rt;
    Limits limits;      // `jobs` counts down
    Time ends_at;       // 0 until the first job
    int grace;          // jobs that an interrupt has let start, in search of a line to show
    TaskRef read_ahead; // how far prefetch_timers has come
    bool is_outermost, is_fresh;
    lh_status status;

    // Of the job that is running.
    Scope *scope;
    Time rearm_from; // for an interval, or NEVER
} Drive;

// The stack of run_jobs: a job's values start at FIRST.
enum { HANDLER = 1, FIRST };

static void run_own_action(Runtime *rt, lua_State *L, Action action, int count, bool is_microjob) {
    switch (action) {
    case ACTION_ADOPT: run_adoption(rt, L, FIRST); break;
    case ACTION_RESOLVE: promise_resolve(rt, L, FIRST, lua_touserdata(L, FIRST), count - 1); break;
    case ACTION_EXPIRE: run_expiry(rt, L, FIRST); break;
    case ACTION_REPORT: run_report(rt, L); break;
    case ACTION_REVIEW: run_review(rt, L); break;
    case ACTION_DISPATCH: target_dispatch(rt, L, FIRST, FIRST + 1, FIRST + 2, true); break;
    case ACTION_LISTEN: run_listener(rt, L, FIRST); break;
    case ACTION_NOTIFY: run_notification(rt, L, FIRST); break;
    case ACTION_NATIVE: native_run(rt, L, lua_touserdata(L, FIRST), 0, is_microjob); break;
    default: run_rejection_job(rt, L, action, FIRST); break;
    }
    lua_settop(L, HANDLER);
}

// Runs a reaction, and each waiter that one hands over to. A yield is a longjmp, after which the
// processor mispredicts every return down to run_jobs, so this is no call of its own.
ALWAYS_INLINE void run_reactions(Runtime *rt, lua_State *L, Action action) {
    Promise *promise = lua_touserdata(L, FIRST);
    Promise *source = action == ACTION_RESUME ? NULL : lua_touserdata(L, FIRST + 1);
    for (;;) {
        Promise *next = source ? promise_react(rt, L, FIRST, promise, source)
                               : async_continue(rt, L, FIRST, promise);
        if (!next) break;
        bool needs_source = next->role != ROLE_ASYNC; // a function has it on its own stack
        if (needs_source) {
            if (!source) lua_pushvalue(L, -1); // after a resume, the waiter is at FIRST + 1
            lua_copy(L, FIRST, FIRST + 1);
        }
        lua_copy(L, -1, FIRST);
        source = needs_source ? lua_touserdata(L, FIRST + 1) : NULL;
        promise = next;
        lua_settop(L, source ? FIRST + 1 : FIRST);
    }
    lua_settop(L, HANDLER);
}

ALWAYS_INLINE void run_action(Runtime *rt, lua_State *L, Action action, int count,
                              bool is_microjob) {
    if (action == ACTION_CALL)
        lua_call(L, count - 1, 0);
    else if (action == ACTION_REACT || action == ACTION_RESUME)
        run_reactions(rt, L, action);
    else
        run_own_action(rt, L, action, count, is_microjob);
}

static void note_running(Runtime *rt, Drive *drive, Note note) {
    drive->progress.note = note;
    drive->progress.is_noted = true;
    rt->observer->note(rt, &drive->progress.note);
}

static void rearm(Runtime *rt, lua_State *L, Drive *drive, Task *task) {
    Time start = drive->rearm_from;
    drive->rearm_from = NEVER;
    task_reserve(rt, L, task_scope(rt, drive->progress.task));
    if (task->state != TASK_CLEARED) task_rearm(rt, drive->progress.task, task, start);
}

ALWAYS_INLINE void finish_task(Runtime *rt, lua_State *L, Drive *drive, TaskRef ref, Task *task) {
    if (task->kind == TASK_INTERVAL) {
        if (UNLIKELY(rt->watchdog.limit) && watchdog_strikes_out(&rt->watchdog, task))
            task_drop(rt, ref);
        if (drive->rearm_from != NEVER) rearm(rt, L, drive, task);
    }
    task->running = false;
    if (task->state == TASK_LOOSE || task->state == TASK_CLEARED) task_drop_at(rt, ref, task);
    drive->progress.task = 0;
    Schedule *schedule = &drive->progress.loop->schedule;
    if (schedule->group_delay >= 0 && !schedule->in_batch) schedule_choose_timer(schedule);
}

static inline void leave_scope(Runtime *rt, Drive *drive) {
    scope_enter(rt, &drive->progress.loop->root);
    if (drive->scope) scope_unref(rt, drive->scope);
    drive->scope = NULL;
}

// What must follow a job, whether it returned or raised. If this raises, it can be called again.
static void end_job(Runtime *rt, lua_State *L, Drive *drive) {
    Progress *progress = &drive->progress;
    if (progress->task) finish_task(rt, L, drive, progress->task, task_of(rt, progress->task));
    progress->loop->is_frame_late = false;
    if (UNLIKELY(progress->is_noted)) {
        progress->is_noted = false;
        progress->note.kind = NOTE_FINISHED;
        if (rt->observer) rt->observer->note(rt, &progress->note);
        observer_flush(rt, L);
    }
}

static void finish_job(Runtime *rt, lua_State *L, Drive *drive) {
    end_job(rt, L, drive);
    leave_scope(rt, drive);
}

ALWAYS_INLINE void call_task(Runtime *rt, lua_State *L, Drive *drive, TaskRef ref, Task *task) {
    Schedule *schedule = &drive->progress.loop->schedule;
    TaskKind kind = task->kind;
    drive->progress.task = ref;
    task->running = true;
    // A timeout keeps its id while it runs, so that it can refresh itself.
    if (kind == TASK_INTERVAL) {
        drive->rearm_from = schedule_arming_time(schedule);
        if (schedule->profile.rearms_first) rearm(rt, L, drive, task);
    } else if (kind != TASK_TIMEOUT) {
        ids_remove(&rt->ids, &rt->tasks, task);
    }
    int count = task_push(rt, L, ref);
    if (kind == TASK_FRAME && (task->action == ACTION_CALL || task->action == ACTION_RESOLVE))
        count += push_frame_times(rt, L);
    run_action(rt, L, task->action, count, false);
}

// The task that runs for one that the schedule has handed out, or 0.
static TaskRef choose_task(Runtime *rt, lua_State *L, TaskRef ref) {
    while (ref) {
        const Scope *scope = task_scope(rt, ref);
        Action action = task_of(rt, ref)->action;
        if (UNLIKELY(action == ACTION_ALARM)) {
            ref = clock_ring(rt, L, ref);
        } else if (UNLIKELY(scope->cancelled)) { // by a cancel that ran out of memory
            task_drop(rt, ref);
            return 0;
        } else if (UNLIKELY(scope->paused_by)) {
            task_park(rt, ref);
            return 0;
        } else if (UNLIKELY(action == ACTION_MARKER)) {
            ref = marker_take(rt, L, ref);
        } else {
            break;
        }
    }
    return ref;
}

// For a task that is in a scope or is being observed.
static void run_task_slowly(Runtime *rt, lua_State *L, Drive *drive, TaskRef ref) {
    if (!(ref = choose_task(rt, L, ref))) return;
    Scope *scope = task_scope(rt, ref);
    Task *task = task_of(rt, ref);
    scope->refs++;
    scope_enter_job(rt, drive->scope = scope);
    scope->loop->is_frame_late =
        task->kind == TASK_FRAME && (task->action == ACTION_REACT || task->action == ACTION_RESUME);
    if (rt->observer)
        note_running(rt, drive,
                     (Note){NOTE_RUNNING, scope->loop, ref, 0, 0, task->action,
                            .origin = task_origin(rt, ref)});
    call_task(rt, L, drive, ref, task);
    finish_job(rt, L, drive);
}

ALWAYS_INLINE void run_task(Runtime *rt, lua_State *L, Drive *drive, TaskRef ref, Task *task) {
    if (UNLIKELY(task->has_extra || rt->observer)) {
        run_task_slowly(rt, L, drive, ref);
        return;
    }
    call_task(rt, L, drive, ref, task);
    finish_task(rt, L, drive, ref, task);
}

// Whether the microjob wakes a waiter of the running frame. After a pause, that needs a new frame.
static bool is_for_this_frame(Runtime *rt, lua_State *L, Action action) {
    const Schedule *schedule = &current_loop(rt)->schedule;
    if (schedule->phase != PHASE_FRAME || (action != ACTION_REACT && action != ACTION_RESUME))
        return false;
    if (action == ACTION_REACT)
        lua_pushvalue(L, FIRST + 1);
    else
        async_push_awaited(rt, L, lua_touserdata(L, FIRST));
    const Promise *source = to_promise(rt, L, -1);
    bool is_frame =
        source && source->role == ROLE_FRAME && source->number == (uint32_t)schedule->frames.count;
    lua_pop(L, 1);
    return is_frame;
}

// For a job that is packed, traced or parked, or whose scope is cancelled or paused. Its values are
// on the stack.
static void run_microjob_slowly(Runtime *rt, lua_State *L, Drive *drive, Microjob job) {
    Schedule *schedule = &drive->progress.loop->schedule;
    RingKind queue = schedule->draining;
    Note note = {NOTE_DROPPED, drive->progress.loop, 0,     queue, schedule->rings[queue].taken - 1,
                 job.action,   job.origin,           .L = L};
    Scope *scope = drive->scope = job.owner; // with the job's reference
    bool is_cancelled = scope->cancelled;
    if (job.action == ACTION_UNPARK) {
        finish_job(rt, L, drive); // unless it is cancelled, the parked task still refs the scope
        if (!is_cancelled) run_task_slowly(rt, L, drive, job.origin);
        return;
    }
    int count = job.packed ? unpack_values(L) : job.value_count;
    if (!scope_is_active(scope)) {
        if (rt->observer) rt->observer->note(rt, &note);
        if (is_cancelled) microjob_abandon(rt, L, job.action, FIRST);
        microjob_park(rt, L, queue, job, count,
                      !is_cancelled && is_for_this_frame(rt, L, job.action) ? TASK_FRAME
                                                                            : TASK_MICROJOB);
    } else {
        scope_enter_job(rt, scope);
        note.kind = NOTE_RUNNING;
        note.count = count;
        if (rt->observer) note_running(rt, drive, note);
        run_action(rt, L, job.action, count, true);
    }
    finish_job(rt, L, drive);
}

// Runs the next job, and those after it for as long as the schedule would only say so again.
ALWAYS_INLINE void run_ring(Runtime *rt, lua_State *L, Drive *drive, Loop *loop) {
    RingKind queue = loop->schedule.draining;
    Ring *ring = &loop->schedule.rings[queue];
    ValueQueue *values = &loop->values[queue];
    do {
        drive->progress.fuel--;
        Microjob job = ring_take(ring);
        if (LIKELY(job.value_count)) values_take(rt, L, values, job.value_count);
        bool is_scoped = !is_base_root(rt, job.owner);
        if (UNLIKELY(job.packed || rt->observer) ||
            (UNLIKELY(is_scoped) && (job.action == ACTION_UNPARK || !scope_is_active(job.owner)))) {
            run_microjob_slowly(rt, L, drive, job);
            continue;
        }
        if (UNLIKELY(is_scoped))
            scope_enter_job(rt, drive->scope = job.owner); // with the job's reference
        run_action(rt, L, job.action, job.value_count, true);
        if (UNLIKELY(is_scoped)) leave_scope(rt, drive);
    } while (ring_count(ring) && queue <= QUEUE_MICROTASKS && drive->progress.fuel > 0 &&
             !needs_attention(rt));
}

// False if the drive ends here.
static bool rest(Runtime *rt, lua_State *L, Drive *drive) {
    abort_if_interrupted(rt);
    if (rt->watchdog.abort) return true;
    if (!drive->limits.exits || drive->progress.loop->said_before_exit) {
        drive->status = LH_IDLE;
        return false;
    }
    drive->progress.loop->said_before_exit = true;
    lua_pushinteger(L, exit_code(rt, L));
    handlers_call(rt, L, "beforeExit", 1, true);
    return true;
}

static bool is_over_time(Drive *drive) {
    if (drive->limits.span == NEVER) return false;
    Time now = system_time();
    if (drive->ends_at) return now >= drive->ends_at;
    drive->ends_at = time_add(now, drive->limits.span);
    return false;
}

static void queue_reviews(Runtime *rt, lua_State *L, Loop *loop) {
    while (loop->reviews) {
        values_reserve(rt, L, &loop->values[QUEUE_MICROTASKS], 1); // the rest runs no finalizer
        Scope *scope = loop->reviews;
        scope_push(rt, L, scope);
        microjob_add(rt, L, &loop->root, QUEUE_MICROTASKS, ACTION_REVIEW, 1, 0);
        loop->reviews = scope->next_review;
        scope->wants_review = false;
        scope_unref_idle(rt, scope);
    }
}

// What the job before has left of the defers of plain callbacks.
static void forget_defers(Runtime *rt, lua_State *L, const Drive *drive) {
    lua_pushnil(L);
    shelf_set(rt, L, SHELF_DETACHED);
    if (!drive->is_outermost) return;
    lua_pushboolean(L, true);
    defers_abandon(rt, L, 0);
}

// Sees to whatever called for attention, and to the limits. False if the drive ends here.
static bool refuel(Runtime *rt, lua_State *L, Drive *drive) {
    if (needs_attention(rt)) {
        atomic_exchange(&rt->attention, false);
        schedule_set_gathers(&drive->progress.loop->schedule,
                             true); // a post or a new hold may be why
    }
    if (UNLIKELY(rt->has_deferred) && !rt->watchdog.abort) forget_defers(rt, L, drive);
    if (atomic_load(&rt->watchdog.interrupted)) {
        if (drive->grace++ == GRACE_JOBS || drive->limits.jobs + drive->progress.fuel <= 0)
            abort_if_interrupted(rt);
        else
            watchdog_alert(L);
        call_attention(rt);
    }
    if (rt->watchdog.abort && drive->is_outermost && !rt->closed) abort_finish(rt, L);
    if (UNLIKELY(drive->progress.loop->reviews)) queue_reviews(rt, L, drive->progress.loop);
    drive->limits.jobs += drive->progress.fuel;
    drive->progress.fuel = 0;
    drive->status = rt->closed ? LH_IDLE : has_failure(drive->progress.loop) ? LH_ERROR : LH_BUSY;
    if (drive->status != LH_BUSY || rt->watchdog.abort || rt->host.stopping) return false;
    if (drive->limits.jobs <= 0 || is_over_time(drive)) return false;
    if (drive->limits.while_lingers && !drive->limits.while_lingers->lingers) return false;

    watchdog_begin_job(&rt->watchdog, drive->progress.loop != &rt->base);
    if (rt->watchdog.limit && drive->progress.loop == &rt->base)
        runaway_watch(rt, L, drive->is_fresh);
    drive->is_fresh = false;
    bool checks_each_job = drive->limits.span != NEVER || rt->watchdog.limit || rt->observer;
    drive->progress.fuel = checks_each_job ? 1 : drive->limits.jobs;
    drive->limits.jobs -= drive->progress.fuel;
    return true;
}

// Adds the line that scheduled the job to the traceback on top.
static void add_origin(Runtime *rt, lua_State *L, Origin origin) {
    origin_push(rt, L, origin);
    const char *trace = lua_isnil(L, -2) ? "" : lua_tostring(L, -2);
    lua_pushfstring(L, "%s\nscheduled from:\n\t%s", trace, lua_tostring(L, -1));
    lua_replace(L, -3);
    lua_pop(L, 1);
}

// Pops the failure of the job that was running.
static void fail_job(Runtime *rt, lua_State *L, Drive *drive) {
    Loop *loop = drive->progress.loop;
    TaskKind kind = drive->progress.task ? task_of(rt, drive->progress.task)->kind : TASK_FREE;
    bool by_task = kind == TASK_TIMEOUT || kind == TASK_INTERVAL || kind == TASK_IMMEDIATE;
    bool by_tick = !drive->progress.task && loop->schedule.draining == QUEUE_TICKS;
    unsigned turns_added = loop->turns_added;
    if (loop->schedule.profile.errors_end_intervals) drive->rearm_from = NEVER;
    end_job(rt, L, drive);
    if (by_tick || by_task) schedule_note_error(&loop->schedule);
    report_uncaught_now(rt, L);
    leave_scope(rt, drive);
    if ((by_tick || by_task) && loop->turns_added != turns_added)
        schedule_cut_checkpoint(&loop->schedule, by_tick);
}

// The failure of the job before, or two nils; whether there is one; the drive.
static int run_jobs(lua_State *L) {
    Drive *drive = lua_touserdata(L, 4);
    Runtime *rt = drive->rt;
    Loop *loop = drive->progress.loop;
    if (UNLIKELY(lua_toboolean(L, 3))) {
        lua_settop(L, 2);
        if (drive->progress.is_noted && drive->progress.note.origin)
            add_origin(rt, L, drive->progress.note.origin);
        if (rt->observer) observer_tell(rt, (Note){.kind = NOTE_FAILED, .L = L});
        fail_job(rt, L, drive);
    }
    lua_settop(L, 0);
    lua_pushcfunction(L, traceback_handler);

    for (;;) {
        if (UNLIKELY(drive->progress.fuel <= 0 || needs_attention(rt)) && !refuel(rt, L, drive))
            return 0;
        switch (schedule_next(&loop->schedule)) {
        case NEXT_MICROJOB: run_ring(rt, L, drive, loop); break;
        case NEXT_TASK:
            drive->progress.fuel--;
            loop->said_before_exit = false;
            if (loop->schedule.phase == PHASE_TIMERS && loop->schedule.alive > MANY_TASKS)
                drive->read_ahead =
                    prefetch_timers(rt, loop->schedule.taken_task, drive->read_ahead);
            run_task(rt, L, drive, loop->schedule.taken, loop->schedule.taken_task);
            break;
        case NEXT_WAIT:
            if (!wait_in_poll(rt, L, loop, &drive->limits, &drive->status)) return 0;
            break;
        case NEXT_SPUN: drive->status = LH_BUSY; return 0;
        case NEXT_IDLE:
            if (!rest(rt, L, drive)) return 0;
            break;
        }
    }
}

// One protected call serves all the jobs up to the first that raises.
lh_status drive(Runtime *rt, lua_State *L, Loop *loop, Limits limits) {
    Drive drive = {.rt = rt,
                   .progress = {.loop = loop},
                   .limits = limits,
                   .is_outermost = !rt->host.entries,
                   .is_fresh = true,

                   .rearm_from = NEVER};
    Scope *outer_scope = rt->scope;
    Time outer_busy_since = rt->watchdog.busy_since;
    bool was_endless = loop->schedule.endless;
    Activation activation = {.from = L, .progress = &drive.progress};
    entry_begin(rt);
    activation_enter(rt, &activation);
    scope_enter(rt, &loop->root);
    schedule_set_endless(&loop->schedule, limits.endless);
    schedule_set_gathers(&loop->schedule, true);

    int handler = lua_gettop(L) + 1;
    lua_pushcfunction(L, traceback_handler);
    lua_settop(L, handler + 2);
    for (int failures = 0;; failures++) {
        int64_t jobs_before = drive.limits.jobs + drive.progress.fuel;
        lua_pushcfunction(L, run_jobs);
        lua_insert(L, -3);
        lua_pushboolean(L, failures);
        lua_pushlightuserdata(L, &drive);
        if (call_under(rt, L, 4, 0, handler)) break;
        if (drive.limits.jobs + drive.progress.fuel < jobs_before) failures = 0;
        if (failures < 3) continue;
        // Not even the report can run, for want of memory or of stack.
        drive.rearm_from = NEVER;
        drive.progress.is_noted = false;
        finish_job(rt, L, &drive);
        report_directly(rt, L, LH_UNCAUGHT_ERROR);
        drive.status = has_failure(loop) ? LH_ERROR : LH_BUSY;
        break;
    }
    lua_settop(L, handler - 1);

    schedule_set_endless(&loop->schedule, was_endless);
    scope_enter(rt, outer_scope);
    rt->watchdog.busy_since = outer_busy_since;
    activation_leave(rt, &activation);
    entry_end(rt, L);
    return drive.status;
}
