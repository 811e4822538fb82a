// Runs microjobs and tasks, each in its scope: see jobs.h.
#include "bind/run/jobs.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/reactions.h"
#include "bind/promise/rejections.h"
#include "bind/promise/stop_outcome.h"
#include "bind/promise/timeouts.h"
#include "bind/promise/withdraw.h"
#include "bind/run/runaway.h"
#include "bind/run/turns.h"
#include "bind/work/callbacks.h"
#include "bind/work/changes.h"
#include "bind/work/dispatch.h"
#include "bind/work/dt.h"
#include "bind/work/pause.h"
#include "bind/work/timing.h"
#include "bind/work/uncaught.h"

// The stack of jobs_run: a job's values start at FIRST.
enum { HANDLER = 1, FIRST };

// The actions that are too rare to be inlined in run_action.
static void run_own_action(Runtime *rt, lua_State *L, Action action, int count, bool is_microjob) {
    switch (action) {
    case ACTION_ADOPT: run_adoption(rt, L, FIRST); break;
    case ACTION_RESOLVE: promise_resolve(rt, L, FIRST, lua_touserdata(L, FIRST), count - 1); break;
    case ACTION_EXPIRE: run_expiry(rt, L, FIRST); break;
    case ACTION_REPORT: run_report(rt, L); break;
    case ACTION_AGENDA: run_agenda(rt, L); break;
    case ACTION_CONCLUDE: stop_conclude(rt, L, FIRST); break;
    case ACTION_DISPATCH: target_dispatch(rt, L, FIRST, FIRST + 1, FIRST + 2, true); break;
    case ACTION_LISTEN: run_listener(rt, L, FIRST); break;
    case ACTION_NOTIFY: run_notification(rt, L, FIRST); break;
    case ACTION_NATIVE: native_run(rt, L, lua_touserdata(L, FIRST), 0, is_microjob); break;
    default: run_rejection_job(rt, L, action, FIRST); break;
    }
}

// Runs a job whose `count` values are on the stack, and clears them away.
ALWAYS_INLINE void run_action(Runtime *rt, lua_State *L, Action action, int count,
                              bool is_microjob) {
    if (action == ACTION_CALL) {
        lua_call(L, count - 1, 0);
        return;
    }
    if (action == ACTION_RESUME)
        async_continue(rt, L, FIRST, lua_touserdata(L, FIRST));
    else if (action == ACTION_REACT)
        promise_react(rt, L, FIRST, lua_touserdata(L, FIRST), lua_touserdata(L, FIRST + 1));
    else
        run_own_action(rt, L, action, count, is_microjob);
    lua_settop(L, HANDLER);
}

static void note_running(Runtime *rt, Runner *runner, Note note) {
    runner->progress.note = note;
    runner->progress.is_noted = true;
    rt->observer->note(rt, &runner->progress.note);
}

static void rearm(Runtime *rt, lua_State *L, Runner *runner, Task *task) {
    Time start = runner->rearm_from;
    runner->rearm_from = NEVER;
    task_reserve(rt, L, task_scope(rt, runner->progress.task));
    if (task->state != TASK_CLEARED) task_rearm(rt, runner->progress.task, task, start);
}

// After a task has run: arms an interval again, and frees any other task.
ALWAYS_INLINE void finish_task(Runtime *rt, lua_State *L, Runner *runner, TaskRef ref, Task *task) {
    if (task->kind == TASK_INTERVAL) {
        if (UNLIKELY(rt->watchdog.limit)) runaway_suspect(&rt->watchdog, task);
        if (runner->rearm_from != NEVER) rearm(rt, L, runner, task);
    }
    task->running = false;
    if (task->state == TASK_LOOSE || task->state == TASK_CLEARED) task_drop_at(rt, ref, task);
    runner->progress.task = 0;
    Schedule *schedule = &runner->progress.loop->schedule;
    if (schedule->group_delay >= 0 && !schedule->in_batch) schedule_choose_timer(schedule);
}

static inline void leave_scope(Runtime *rt, Runner *runner) {
    scope_enter(rt, &runner->progress.loop->root);
    if (runner->scope) scope_unref(rt, runner->scope);
    runner->scope = NULL;
}

// What must follow a job, whether it returned or raised. If this raises, it can be called again.
static void end_job(Runtime *rt, lua_State *L, Runner *runner) {
    Progress *progress = &runner->progress;
    if (progress->task) finish_task(rt, L, runner, progress->task, task_of(rt, progress->task));
    progress->loop->is_frame_late = false;
    if (UNLIKELY(progress->is_noted)) {
        progress->is_noted = false;
        progress->note.kind = NOTE_FINISHED;
        if (rt->observer) rt->observer->note(rt, &progress->note);
        observer_flush(rt, L);
    }
}

static void finish_job(Runtime *rt, lua_State *L, Runner *runner) {
    end_job(rt, L, runner);
    leave_scope(rt, runner);
}

// Runs a task in the current scope. finish_task must follow, even if it raises.
ALWAYS_INLINE void call_task(Runtime *rt, lua_State *L, Runner *runner, TaskRef ref, Task *task) {
    Schedule *schedule = &runner->progress.loop->schedule;
    TaskKind kind = task->kind;
    runner->progress.task = ref;
    task->running = true;
    // A timeout keeps its id while it runs, so that it can refresh itself.
    if (kind == TASK_INTERVAL) {
        runner->rearm_from = schedule_arming_time(schedule);
        if (schedule->profile.rearms_first) rearm(rt, L, runner, task);
    } else if (kind != TASK_TIMEOUT) {
        ids_remove(&rt->ids, &rt->tasks, task);
    }
    int count = task_push_at(rt, L, ref, task);
    if (kind == TASK_FRAME && (task->action == ACTION_CALL || task->action == ACTION_RESOLVE))
        count += push_frame_times(L, rt->scope);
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
static void run_task_slowly(Runtime *rt, lua_State *L, Runner *runner, TaskRef ref) {
    if (!(ref = choose_task(rt, L, ref))) return;
    Scope *scope = task_scope(rt, ref);
    Task *task = task_of(rt, ref);
    scope->refs++;
    scope_enter_job(rt, runner->scope = scope);
    scope->loop->is_frame_late =
        task->kind == TASK_FRAME && (task->action == ACTION_REACT || task->action == ACTION_RESUME);
    if (rt->observer)
        note_running(rt, runner,
                     (Note){NOTE_RUNNING, scope->loop, ref, 0, 0, task->action,
                            .origin = task_origin(rt, ref)});
    call_task(rt, L, runner, ref, task);
    finish_job(rt, L, runner);
}

// Runs a task that the schedule has handed out.
ALWAYS_INLINE void run_task(Runtime *rt, lua_State *L, Runner *runner, TaskRef ref, Task *task) {
    if (UNLIKELY(task->has_extra || rt->observer)) {
        run_task_slowly(rt, L, runner, ref);
        return;
    }
    call_task(rt, L, runner, ref, task);
    finish_task(rt, L, runner, ref, task);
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
        source && source->role == ROLE_FRAME && source->frame == (uint32_t)schedule->frames.count;
    lua_pop(L, 1);
    return is_frame;
}

// For a microjob that is packed, observed or parked, or whose scope is cancelled or paused. Its
// values are on the stack.
static void run_microjob_slowly(Runtime *rt, lua_State *L, Runner *runner, Microjob job) {
    Schedule *schedule = &runner->progress.loop->schedule;
    RingKind queue = schedule->draining;
    Note note = {NOTE_DROPPED,
                 runner->progress.loop,
                 0,
                 queue,
                 schedule->rings[queue].taken - 1,
                 job.action,
                 job.origin,
                 .L = L};
    Scope *scope = runner->scope = job.owner; // with the job's reference
    bool is_cancelled = scope->cancelled;
    if (job.action == ACTION_UNPARK) {
        finish_job(rt, L,
                   runner); // unless it is cancelled, the parked task still refers to the scope
        if (!is_cancelled) run_task_slowly(rt, L, runner, job.origin);
        return;
    }
    int count = job.packed ? unpack_values(L) : job.value_count;
    // Following a promise runs no script, and a pause must not make it miss a frame.
    if (is_cancelled || (scope->paused_by && !(job.action == ACTION_ADOPT && count == 2))) {
        if (rt->observer) rt->observer->note(rt, &note);
        if (is_cancelled) microjob_abandon(rt, L, job.action, FIRST, scope);
        microjob_park(rt, L, queue, job, count,
                      !is_cancelled && is_for_this_frame(rt, L, job.action) ? TASK_FRAME
                                                                            : TASK_MICROJOB);
    } else {
        scope_enter_job(rt, scope);
        note.kind = NOTE_RUNNING;
        note.count = count;
        if (rt->observer) note_running(rt, runner, note);
        run_action(rt, L, job.action, count, true);
    }
    finish_job(rt, L, runner);
}

// Runs the next job, and those after it for as long as the schedule would only say so again.
ALWAYS_INLINE void run_ring(Runtime *rt, lua_State *L, Runner *runner, Loop *loop) {
    RingKind queue = loop->schedule.draining;
    Ring *ring = &loop->schedule.rings[queue];
    ValueQueue *values = &loop->values[queue];
    do {
        runner->progress.fuel--;
        Microjob job = ring_take(ring);
        if (LIKELY(job.value_count)) values_take(rt, L, values, job.value_count);
        bool is_scoped = !is_base_root(rt, job.owner);
        if (UNLIKELY(job.packed || rt->observer) ||
            (UNLIKELY(is_scoped) && (job.action == ACTION_UNPARK || !scope_is_active(job.owner)))) {
            run_microjob_slowly(rt, L, runner, job);
            continue;
        }
        if (UNLIKELY(is_scoped))
            scope_enter_job(rt, runner->scope = job.owner); // with the job's reference
        run_action(rt, L, job.action, job.value_count, true);
        if (UNLIKELY(is_scoped)) leave_scope(rt, runner);
    } while (ring_count(ring) && queue <= QUEUE_MICROTASKS && runner->progress.fuel > 0 &&
             !needs_attention(rt));
}

// Adds the line that scheduled the job to the traceback on top.
static void add_origin(Runtime *rt, lua_State *L, Origin origin) {
    origin_push(rt, L, origin);
    const char *traceback = lua_isnil(L, -2) ? "" : lua_tostring(L, -2);
    lua_pushfstring(L, "%s\nscheduled from:\n\t%s", traceback, lua_tostring(L, -1));
    lua_replace(L, -3);
    lua_pop(L, 1);
}

void jobs_fail(Runtime *rt, lua_State *L, Runner *runner) {
    call_attention(rt); // if the job was the agenda's, the driver must queue that again
    if (runner->progress.is_noted && runner->progress.note.origin)
        add_origin(rt, L, runner->progress.note.origin);
    if (rt->observer) observer_tell(rt, (Note){.kind = NOTE_FAILED, .L = L});
    Loop *loop = runner->progress.loop;
    TaskKind kind = runner->progress.task ? task_of(rt, runner->progress.task)->kind : TASK_FREE;
    bool by_task = kind == TASK_TIMEOUT || kind == TASK_INTERVAL || kind == TASK_IMMEDIATE;
    bool by_tick = !runner->progress.task && loop->schedule.draining == QUEUE_TICKS;
    unsigned turns_added = loop->turns_added;
    if (loop->schedule.profile.errors_end_intervals) runner->rearm_from = NEVER;
    end_job(rt, L, runner);
    if (by_tick || by_task) schedule_note_error(&loop->schedule);
    report_uncaught_now(rt, L);
    leave_scope(rt, runner);
    if ((by_tick || by_task) && loop->turns_added != turns_added)
        schedule_cut_checkpoint(&loop->schedule, by_tick);
}

void jobs_give_up(Runtime *rt, lua_State *L, Runner *runner) {
    runner->rearm_from = NEVER;
    runner->progress.is_noted = false;
    call_attention(rt);
    finish_job(rt, L, runner);
    report_directly(rt, L, LH_UNCAUGHT_ERROR);
}

Next jobs_run(Runtime *rt, lua_State *L, Runner *runner) {
    Loop *loop = runner->progress.loop;
    Schedule *schedule = &loop->schedule;
    Next next;
    do {
        next = schedule_next(schedule);
        if (next == NEXT_MICROJOB) {
            run_ring(rt, L, runner, loop);
        } else if (next == NEXT_TASK) {
            runner->progress.fuel--;
            loop->said_before_exit = false;
            rt->arrival.is_under_way = false;
            rt->arrival.spare_jobs = 0;
            run_task(rt, L, runner, schedule->taken, schedule->taken_task);
        } else {
            break;
        }
    } while (runner->progress.fuel > 0 && !needs_attention(rt));
    return next;
}
