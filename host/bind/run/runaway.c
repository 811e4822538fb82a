#include "bind/run/runaway.h"

#include "core/phases.h"

// A round is the jobs that were queued when the round before ended. A burst has few rounds, however
// long it takes, so time alone does not decide.
#define FEW_ROUNDS 16
#define MANY_ROUNDS 1000
#define ENDLESS_ROUNDS 20000
#define PATIENCE 8 // times the limit, for few rounds

static bool is_runaway(const Watchdog *watchdog, const Clock *clock) {
    const Runaway *runaway = &watchdog->runaway;
    Time limit = watchdog->limit;
    if (runaway->stops) return runaway->rounds > runaway->rounds_allowed;
    // Under a small budget it takes little time, but the other scripts stand still for long.
    if (runaway->rounds >= ENDLESS_ROUNDS && clock->kind == HOST_CLOCK &&
        clock->ceiling - runaway->host_time >= limit)
        return true;
    return runaway->spent / (runaway->rounds >= MANY_ROUNDS ? 1 : PATIENCE) >= limit;
}

// By then the others' jobs have drained, so a whole round is stopped. Whoever awaited those jobs
// gets some rounds to end, and their number varies, so that a caller which always tries again is
// hit too.
static void stop_round(Runaway *runaway, const Schedule *schedule, RingKind ring) {
    runaway->ring = (int)ring;
    runaway->stop_until = schedule->rings[ring].added;
    runaway->stops++;
    runaway->rounds_allowed = runaway->rounds + 4 * FEW_ROUNDS + runaway->stops;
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
    if (is_new_round && is_runaway(&rt->watchdog, &schedule->clock))
        stop_round(runaway, schedule, next);
    if ((int)next == runaway->ring && schedule->rings[next].taken < runaway->stop_until)
        watchdog_condemn(rt, L);
}
