// The one driver: see drive.h.
#include "bind/run/drive.h"

#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/promise/arrival.h"
#include "bind/promise/defers.h"
#include "bind/promise/waiters.h"
#include "bind/promise/wants.h"
#include "bind/run/entry.h"
#include "bind/run/jobs.h"
#include "bind/run/runaway.h"
#include "bind/work/agenda.h"
#include "bind/work/budget.h"
#include "bind/work/handlers.h"

// An interrupt between two jobs has no line to show, so up to this many may start, to be stopped.
#define GRACE_JOBS 64

typedef struct Drive {
    Runner runner;
    Runtime *rt;
    Limits limits; // `jobs` counts down
    Time ends_at;  // 0 until the first job
    int grace;     // jobs that an interrupt has let start, in search of a line to show
    bool is_outermost;
    bool is_fresh; // it has run no job yet
    lh_status status;
} Drive;

// False if the drive ends here.
static bool rest(Runtime *rt, lua_State *L, Drive *drive) {
    abort_if_interrupted(rt);
    if (rt->watchdog.abort) return true;
    if (!drive->limits.exits || drive->runner.progress.loop->said_before_exit) {
        drive->status = LH_IDLE;
        return false;
    }
    drive->runner.progress.loop->said_before_exit = true;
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

// What the job before has left of the defers of plain callbacks.
static void forget_defers(Runtime *rt, lua_State *L, const Drive *drive) {
    shelf_clear(rt, SHELF_DETACHED);
    if (!drive->is_outermost) return;
    lua_pushboolean(L, true);
    defers_abandon(rt, L, 0);
}

// For lh_interrupt_soon: interrupts between two tasks, and until then looks again after each job.
static void interrupt_if_between_tasks(Runtime *rt, const Loop *loop) {
    bool is_between = true;
    for (int queue = 0; queue < RING_KINDS; queue++)
        is_between &= !ring_count(&loop->schedule.rings[queue]);
    if (is_between) {
        atomic_store(&rt->watchdog.interrupted, true);
        abort_if_interrupted(rt);
    }
    call_attention(rt);
}

// Sees to whatever called for attention, and to the limits. False if the drive ends here.
static bool refuel(Runtime *rt, lua_State *L, Drive *drive) {
    Loop *loop = drive->runner.progress.loop;
    int64_t *fuel = &drive->runner.progress.fuel;
    if (needs_attention(rt)) {
        atomic_exchange(&rt->attention, false);
        schedule_set_gathers(&loop->schedule, true); // a post or a new hold may be why
    }
    if (UNLIKELY(rt->has_deferred) && !rt->watchdog.abort) forget_defers(rt, L, drive);
    if (UNLIKELY(atomic_load(&rt->watchdog.interrupts_soon)) && loop == &rt->base)
        interrupt_if_between_tasks(rt, loop);
    if (atomic_load(&rt->watchdog.interrupted)) {
        if (drive->grace++ == GRACE_JOBS || drive->limits.jobs + *fuel <= 0)
            abort_if_interrupted(rt);
        else
            watchdog_alert(L);
        call_attention(rt);
    }
    if (rt->watchdog.abort && drive->is_outermost && !rt->closed) abort_finish(rt, L);
    if (UNLIKELY(rt->doubt_count >= MANY_DOUBTS) && !rt->closed) wants_update(rt, L);
    if (UNLIKELY(agenda_has_work(rt, loop))) agenda_wake(rt, loop);
    if (UNLIKELY(rt->host.budgets.overrun) && !rt->closed) budgets_enforce(rt, L);
    drive->limits.jobs += *fuel;
    *fuel = 0;
    drive->status = rt->closed ? LH_IDLE : has_failure(loop) ? LH_ERROR : LH_BUSY;
    if (drive->status != LH_BUSY || rt->watchdog.abort || rt->host.stopping) return false;
    if (drive->limits.while_ending && !drive->limits.while_ending->is_ending) return false;
    if (drive->limits.jobs <= 0 || is_over_time(drive)) {
        if (drive->is_fresh || !arrival_needs_job(rt, loop)) return false;
        drive->limits.jobs = 1;
    }

    watchdog_begin_job(&rt->watchdog, loop != &rt->base);
    if (rt->watchdog.limit && loop == &rt->base) runaway_watch(rt, L, drive->is_fresh);
    drive->is_fresh = false;
    bool checks_each_job = drive->limits.span != NEVER || rt->watchdog.limit || rt->observer;
    *fuel = checks_each_job ? 1 : drive->limits.jobs;
    drive->limits.jobs -= *fuel;
    return true;
}

// The failure of the job before, if there is one; the drive.
static int go_on(lua_State *L) {
    Drive *drive = lua_touserdata(L, -1);
    Runtime *rt = drive->rt;
    Loop *loop = drive->runner.progress.loop;
    if (UNLIKELY(lua_gettop(L) > 1)) {
        lua_settop(L, 2);
        jobs_fail(rt, L, &drive->runner);
    }
    lua_settop(L, 0);
    lua_pushcfunction(L, traceback_handler);

    for (;;) {
        if (UNLIKELY(drive->runner.progress.fuel <= 0 || needs_attention(rt)) &&
            !refuel(rt, L, drive))
            return 0;
        switch (jobs_run(rt, L, &drive->runner)) {
        case NEXT_MICROJOB:
        case NEXT_TASK: break;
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
    Drive drive = {.runner = {.progress = {.loop = loop}, .rearm_from = NEVER},
                   .rt = rt,
                   .limits = limits,
                   .is_outermost = !rt->host.entries,
                   .is_fresh = true};
    Scope *outer_scope = rt->scope;
    Time outer_busy_since = rt->watchdog.busy_since;
    bool was_endless = loop->schedule.endless;
    Activation activation = {.from = L, .progress = &drive.runner.progress};
    entry_begin(rt);
    activation_enter(rt, &activation);
    scope_enter(rt, &loop->root);
    schedule_set_endless(&loop->schedule, limits.endless);
    schedule_set_gathers(&loop->schedule, true);

    int handler = lua_gettop(L) + 1;
    lua_pushcfunction(L, traceback_handler);
    for (int failures = 0;; failures++) {
        int64_t jobs_before = drive.limits.jobs + drive.runner.progress.fuel;
        lua_pushcfunction(L, go_on);
        if (failures) lua_insert(L, -3);
        lua_pushlightuserdata(L, &drive);
        if (call_under(rt, L, failures ? 3 : 1, 0, handler)) break;
        if (drive.limits.jobs + drive.runner.progress.fuel < jobs_before) failures = 0;
        if (failures < 3) continue;
        // Not even the report can run, for want of memory or of stack.
        jobs_give_up(rt, L, &drive.runner);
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
