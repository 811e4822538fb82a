#include "bind/run/runaway.h"

#include "bind/work/work.h"

// A round is the jobs that were queued when the round before ended. A burst has few rounds, however
// long it takes, so time alone does not decide.
#define FEW_ROUNDS 16
#define ROUNDS_TO_END 64
#define MANY_ROUNDS 1000
#define ENDLESS_ROUNDS 20000
#define MOST_SPARED 4 // stopped rounds; after that an onError is what starts it again
#define PATIENCE 8    // times the limit, for few rounds

static bool is_runaway(const Watchdog *watchdog, const Clock *clock) {
    const Runaway *runaway = &watchdog->runaway;
    Time limit = watchdog->limit;
    if (runaway->stops) return runaway->rounds > runaway->stop_until + ROUNDS_TO_END;
    // Under a small budget it takes little time, but the other scripts stand still for long.
    if (runaway->rounds >= ENDLESS_ROUNDS && clock->kind == HOST_CLOCK &&
        clock->ceiling - runaway->host_time >= limit)
        return true;
    return runaway->spent / (runaway->rounds >= MANY_ROUNDS ? 1 : PATIENCE) >= limit;
}

// By then the others' jobs have drained, so a whole round is stopped. Whoever awaited those jobs
// gets some rounds to end. If the checkpoint still goes on, twice as many rounds are stopped, which
// in the end reaches a caller that always tries again.
static void stop_rounds(Runaway *runaway) {
    runaway->stops = runaway->stops ? 2 * runaway->stops : 1;
    runaway->stop_until = runaway->rounds + runaway->stops;
}

// The onError of the scope that was stopped must get its turn.
static bool is_report(const Ring *ring) {
    return ring_at(ring, ring->taken)->action == ACTION_REPORT;
}

void runaway_watch(Runtime *rt, lua_State *L, bool is_fresh) {
    const Schedule *schedule = &rt->base.schedule;
    Runaway *runaway = &rt->watchdog.runaway;
    uint64_t added = 0, taken = 0;
    RingKind next = schedule->draining;
    for (int ring = RING_KINDS - 1; ring >= 0; ring--) {
        added += schedule->rings[ring].added;
        taken += schedule->rings[ring].taken;
        if (!ring_count(&schedule->rings[schedule->draining]) && ring_count(&schedule->rings[ring]))
            next = ring;
    }
    if (added == taken) rt->watchdog.suspect = 0;
    if (added == taken || !runaway->rounds) {
        if (runaway->rounds || added != taken)
            *runaway = (Runaway){
                .rounds = added != taken, .round_end = added, .host_time = schedule->clock.ceiling};
        return;
    }
    bool is_new_round = taken >= runaway->round_end;
    runaway->rounds += is_new_round;
    if (is_new_round) runaway->round_end = added;
    if (runaway->rounds < FEW_ROUNDS || rt->watchdog.limit == NEVER) return;

    Time now = system_time();
    if (!is_fresh && runaway->looked_at) runaway->spent += now - runaway->looked_at;
    runaway->looked_at = now;
    if (is_new_round && is_runaway(&rt->watchdog, &schedule->clock)) stop_rounds(runaway);
    bool is_spared = runaway->stops <= MOST_SPARED && is_report(&schedule->rings[next]);
    if (runaway->rounds < runaway->stop_until && !is_spared) watchdog_condemn(rt, L);
}

void runaway_suspect(Watchdog *watchdog, Task *interval) {
    watchdog->suspect = (lh_id)interval->id;
    watchdog->suspects_strikes = interval->strikes;
    interval->strikes = 0;
}

// A game's interval is not to blame for the listener of a mod.
static bool is_own_work(const Scope *culprit, const Scope *scope) {
    while (culprit != scope && culprit->parent &&
           (culprit->group == culprit || culprit->shown_as != culprit))
        culprit = culprit->parent;
    return culprit == scope;
}

void runaway_strike(Runtime *rt) {
    Watchdog *watchdog = &rt->watchdog;
    TaskRef ref = task_find(rt, watchdog->suspect);
    if (!ref || !watchdog->culprit || !is_own_work(watchdog->culprit, task_scope(rt, ref))) return;
    task_of(rt, ref)->strikes = watchdog->suspects_strikes + 1;
    if (task_of(rt, ref)->strikes < MOST_STRIKES) return;
    task_drop(rt, ref);
    if (watchdog->abort != ABORT_INTERRUPT) watchdog->abort = ABORT_INTERVAL;
}
