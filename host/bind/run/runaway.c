// Finds a runaway by counting rounds: a round is the jobs that were queued when the round before
// ended. A burst has few rounds, however long it takes, so time alone does not decide.
#include "bind/run/runaway.h"

#include "bind/work/work.h"

#define FEW_ROUNDS 16        // are not timed, unless the queue grows
#define ROUNDS_TO_END 64     // for whoever awaited the jobs that were stopped
#define ENDLESS_ROUNDS 20000 // too many, even if they take little real time
#define MOST_SPARED 4        // rounds in a stop; a longer one spares no other scope, and no onError
#define GROWTHS 2            // rounds in a row, each half as large again as the last
#define STEEP_GROWTH 8       // of the queue within one round

// Whom a job of this scope counts against: the outermost scope that a script or the host has made,
// such as a mod's, or NULL.
static const Scope *owner_of(const Scope *scope) {
    const Scope *owner = NULL;
    for (; scope->parent; scope = scope->parent)
        if (scope->group != scope && scope->shown_as == scope) owner = scope;
    return owner;
}

// Adds the time of the job that has just run. If one owner has had most of the time, it ends up as
// `leader`: this is the Boyer-Moore vote, with weights.
static void count_time(Runaway *runaway, Time span) {
    runaway->spent += span;
    runaway->lead += runaway->running == runaway->leader ? span : -span;
    if (runaway->lead >= 0) return;
    runaway->leader = runaway->running;
    runaway->lead = -runaway->lead;
}

// Notes that a round of `size` jobs begins after `taken` jobs, and whether the rounds are growing.
static void begin_round(Runaway *runaway, uint64_t taken, uint64_t size) {
    runaway->growths =
        size > runaway->round_size + runaway->round_size / 2 ? runaway->growths + 1 : 0;
    runaway->round_size = size;
    runaway->round_end = taken + size;
    Time length = runaway->spent - runaway->round_began;
    if (length > runaway->longest_round) runaway->longest_round = length;
    if (++runaway->rounds == runaway->stop_until) // what goes on after a stop is judged anew
        runaway->spent = runaway->longest_round = runaway->lead = 0;
    runaway->round_began = runaway->spent;
}

// Jobs that each queue several. Their rounds get long, so this is asked before every job.
static bool is_flood(const Runaway *runaway, uint64_t queued, Time limit) {
    if (runaway->spent < limit || queued <= runaway->round_size) return false;
    return runaway->growths > GROWTHS || runaway->stops ||
           (runaway->growths == GROWTHS && queued > STEEP_GROWTH * runaway->round_size);
}

// Rounds that do not end. The longest is left out, as it may be a burst at the end of a chain.
static bool is_endless(const Runaway *runaway, const Clock *clock, Time limit) {
    if (runaway->stops && runaway->leader == runaway->blamed)
        return runaway->rounds > runaway->stop_until + ROUNDS_TO_END;
    // Under a small budget it takes little time, but the other scripts stand still for long.
    if (runaway->rounds >= runaway->stop_until + ENDLESS_ROUNDS && clock->kind == HOST_CLOCK &&
        clock->ceiling - runaway->host_time >= limit)
        return true;
    return runaway->spent - runaway->longest_round >= limit;
}

// Stops all that the leader has queued. If the checkpoint still goes on, twice as many rounds are
// stopped next time, which in the end reaches a caller that always tries again.
static void begin_stop(Runaway *runaway, uint64_t queue_end) {
    runaway->is_untold |= !runaway->stops || runaway->blamed != runaway->leader;
    runaway->blamed = runaway->leader;
    runaway->stops = runaway->stops ? 2 * runaway->stops : 1;
    runaway->stop_until = runaway->rounds + runaway->stops;
    runaway->round_end = queue_end;
}

// The queue whose next job must be stopped, or RING_KINDS if that job may run.
static RingKind judge_next_job(Runtime *rt, bool is_fresh) {
    const Schedule *schedule = &rt->base.schedule;
    Runaway *runaway = &rt->watchdog.runaway;
    Time limit = rt->watchdog.limit;
    uint64_t added = 0, taken = 0;
    RingKind next = schedule->draining;
    for (int ring = RING_KINDS - 1; ring >= 0; ring--) {
        added += schedule->rings[ring].added;
        taken += schedule->rings[ring].taken;
        if (!ring_count(&schedule->rings[schedule->draining]) && ring_count(&schedule->rings[ring]))
            next = ring;
    }
    if (added == taken) {
        rt->watchdog.suspect = 0;
        if (runaway->rounds) *runaway = (Runaway){0};
        return RING_KINDS;
    }
    // The other rings wait for the end of the ticks and microtasks, so they are no part of a round.
    uint64_t queued =
        ring_count(&schedule->rings[QUEUE_TICKS]) + ring_count(&schedule->rings[QUEUE_MICROTASKS]);
    if (!queued) queued = ring_count(&schedule->rings[next]);
    if (!runaway->rounds)
        *runaway = (Runaway){.round_size = 1, .host_time = schedule->clock.ceiling};
    bool is_timed = runaway->rounds >= FEW_ROUNDS || runaway->growths >= GROWTHS || runaway->stops;
    Time now = is_timed && limit != NEVER ? system_time() : 0;
    if (now && runaway->looked_at && !is_fresh) count_time(runaway, now - runaway->looked_at);
    runaway->looked_at = now;
    bool is_new_round = taken >= runaway->round_end;
    if (is_new_round) begin_round(runaway, taken, queued);
    if (!now) return RING_KINDS;

    const Microjob *job = ring_at(&schedule->rings[next], schedule->rings[next].taken);
    runaway->running = owner_of(job->owner);
    if (runaway->rounds >= runaway->stop_until &&
        (is_flood(runaway, queued, limit) ||
         (is_new_round && is_endless(runaway, &schedule->clock, limit))))
        begin_stop(runaway, taken + queued);
    // The onError of the scope that was stopped must get its turn.
    bool is_spared = runaway->stops <= MOST_SPARED &&
                     (job->action == ACTION_REPORT || runaway->running != runaway->blamed);
    return runaway->rounds < runaway->stop_until && !is_spared ? next : RING_KINDS;
}

void runaway_watch(Runtime *rt, lua_State *L, bool is_fresh) {
    for (RingKind queue; (queue = judge_next_job(rt, is_fresh)) != RING_KINDS;) {
        Ring *ring = &rt->base.schedule.rings[queue];
        if (ring_at(ring, ring->taken)->action != ACTION_CALL || rt->watchdog.runaway.is_untold ||
            rt->observer) {
            watchdog_condemn(rt, L);
            return;
        }
        // A plain callback has nothing to close, and dropping it is far quicker than stopping it.
        Microjob job = ring_take(ring);
        values_take(rt, L, &rt->base.values[queue], job.value_count);
        lua_pop(L, job.value_count);
        scope_unref(rt, job.owner);
    }
}

void runaway_suspect(Watchdog *watchdog, Task *interval) {
    watchdog->suspect = (lh_id)interval->id;
    watchdog->suspects_strikes = interval->strikes;
    interval->strikes = 0;
}

// Whether `culprit` is `scope`, or a group or a clean-up in it.
// A game's interval is not to blame for the listener of a mod.
static bool is_own_work(const Scope *culprit, const Scope *scope) {
    while (culprit != scope && culprit->parent &&
           (culprit->group == culprit || culprit->shown_as != culprit))
        culprit = culprit->parent;
    return culprit == scope;
}

// Clears the interval whose callback or checkpoint was stopped, if that has happened too often.
static void strike(Runtime *rt) {
    Watchdog *watchdog = &rt->watchdog;
    TaskRef ref = task_find(rt, watchdog->suspect);
    if (!ref || !watchdog->culprit || !is_own_work(watchdog->culprit, task_scope(rt, ref))) return;
    task_of(rt, ref)->strikes = watchdog->suspects_strikes + 1;
    if (task_of(rt, ref)->strikes < MOST_STRIKES) return;
    task_drop(rt, ref);
    if (watchdog->abort != ABORT_INTERRUPT) watchdog->abort = ABORT_INTERVAL;
}

bool runaway_judge_abort(Runtime *rt) {
    Watchdog *watchdog = &rt->watchdog;
    if (watchdog->abort == ABORT_RUNAWAY) {
        if (!watchdog->runaway.is_untold) return false;
        watchdog->runaway.is_untold = false;
    }
    strike(rt);
    return true;
}
