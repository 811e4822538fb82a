// The kit's side of simulator.h: gives the network in memory its replies and its choices.
#include "kit/simulator.h"

#include "bind/work/work.h"
#include "kit/explore.h"
#include "kit/replies.h"

#define MOST_SPLITS 256 // the places at which one read is split

_Static_assert(POINT_SPLIT + VARY_CLIENT == POINT_CLIENT, "the two enums have one order");

static Schedule *running(lh_loop *loop) { return &current_loop(loop)->schedule; }

// A key of version 1 was made over real sockets, and counts on their being polled.
static const void *find_scenario(lh_loop *loop) {
    const Schedule *schedule = running(loop);
    bool is_simulated = schedule->disturber && schedule->clock.kind != REAL_CLOCK;
    return is_simulated && !schedule->profile.is_v1 ? schedule : NULL;
}

static int attach(lh_loop *loop, Carrier *carrier) {
    Outside *outside = outside_of(running(loop));
    outside->carrier = carrier;
    return ++outside->connections;
}

static bool varies(lh_loop *loop) {
    Races *races = races_find(running(loop));
    return races && races_use_version(races, 3);
}

static void make_reply(lh_loop *loop, lh_id task, uint32_t end, uint32_t count) {
    TaskRef ref = task_find(loop, task);
    if (!ref) return;
    const Schedule *schedule = &task_scope(loop, ref)->loop->schedule;
    Name name = name_from(name_from(end, UINT32_MAX - 1), count);
    int64_t source = replies_ask(races_find(schedule), schedule, task_origin(loop, ref), name);
    if (task_of(loop, ref)->state == TASK_QUEUED) task_of(loop, ref)->source = source;
}

// Of too many places, half are the first ones, where a header is, and the rest lie evenly up to
// the last.
static size_t spread(size_t outcome, size_t count) {
    enum { DENSE = MOST_SPLITS / 2 };
    if (count <= MOST_SPLITS || outcome <= DENSE) return outcome;
    return DENSE + (count - 1 - DENSE) * (outcome - DENSE) / (MOST_SPLITS - 1 - DENSE);
}

static size_t choose(lh_loop *loop, Variation variation, size_t count) {
    bool is_reset = variation == VARY_RESET;
    Races *races = races_find(running(loop));
    if (!races || !races_use_version(races, 3) || (is_reset && !races->resets)) return 0;
    if (count > MOST_SPLITS) races->choices.cuts |= CUT_SPLITS;
    RunStep step = step_now(running(loop));
    step.name = replies_next_name(races);
    int outcome = choices_decide(&races->choices, (PointKind)(POINT_SPLIT + variation),
                                 count < MOST_SPLITS ? (int)count : MOST_SPLITS, step);
    races->resets -= is_reset && outcome;
    return spread((size_t)outcome, count);
}

static void describe(lh_loop *loop, const Traffic *traffic, lh_id subject) {
    Races *races = races_find(running(loop));
    if (races && traffic->kind == TRAFFIC_FAILURE) {
        RunStep note = step_now(running(loop));
        note.kind = STEP_NOTE;
        choices_note(&races->choices, note);
    }
    if (!races || !races->choices.steps || races->choices.steps == MOST_STEPS) return;
    RunStep *step = &races->choices.step[races->choices.steps - 1];
    TaskRef ref = task_find(loop, subject);
    step->traffic = *traffic;
    step->origin = ref ? task_origin(loop, ref) : 0;
}

void simulator_open(lua_State *L) {
    static const Simulator simulator = {find_scenario, attach, varies,
                                        make_reply,    choose, describe};
    lua_pushlightuserdata(L, (void *)&simulator);
    lua_setfield(L, LUA_REGISTRYINDEX, SIMULATOR_KEY);
}
