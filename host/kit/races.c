#include "kit/races.h"

#include "bind/base/runtime.h"

#define MOST_SOURCES 8 // of which any may be next

static int pick(Races *races, int outcomes) {
    if (outcomes < 2) return 0;
    if (races->points == MOST_POINTS || races->picked == MOST_PICKS) {
        races->is_cut = true;
        return 0;
    }
    int point = races->points++;
    races->outcomes[point] = (uint16_t)outcomes;
    if (races->picked == races->planned || races->plan[races->picked].point != point ||
        races->plan[races->picked].outcome >= outcomes)
        return 0;
    return races->plan[races->picked++].outcome;
}

// Not while time is moved by hand.
static bool may_slip(const Schedule *schedule) { return schedule->clock.kind == VIRTUAL_CLOCK; }

static void slip(Schedule *schedule, int ms) {
    races_of(schedule)->slack -= ms;
    clock_pass(&schedule->clock, ms * MILLISECOND);
}

// The least slip, above `ms` and up to `most`, that makes another timer or a frame due; or 0.
static int next_slip(Schedule *schedule, int ms, int most) {
    Time now = time_floor(schedule->clock.now), after = time_add(now, ms * MILLISECOND);
    Time limit = time_add(now, most * MILLISECOND);
    Time due = timers_due_after(&schedule->timers, 0, after, limit);
    if (schedule->frames.due > after) due = time_min(due, schedule->frames.due);
    return due > limit ? 0 : (int)((due - now + MILLISECOND - 1) / MILLISECOND);
}

static bool hurry_first_turn(Schedule *schedule) {
    return may_slip(schedule) && schedule->profile.least_delay && schedule->timers.count &&
           pick(races_of(schedule), 2);
}

// A slip that makes nothing due can as well be left to the next point.
static void slip_before_turn(Schedule *schedule) {
    Races *races = races_of(schedule);
    int64_t jobs = 0;
    for (int queue = 0; queue < RING_KINDS; queue++) jobs += (int64_t)schedule->rings[queue].added;
    races->effort += 1 + jobs - races->jobs;
    races->jobs = jobs;
    if (!may_slip(schedule)) return;
    int slips = 0, ms = 0;
    while ((ms = next_slip(schedule, ms, races->slack))) slips++;
    for (int i = pick(races, 1 + slips); i > 0; i--) ms = next_slip(schedule, ms, races->slack);
    slip(schedule, ms);
}

// With no other deadline, a slip would move everything alike.
static void slip_before_arming(Schedule *schedule) {
    races_of(schedule)->effort++;
    if (may_slip(schedule) && (schedule->timers.count || schedule->frames.due != NEVER))
        slip(schedule, pick(races_of(schedule), 1 + races_of(schedule)->slack));
}

static void slip_before_frame(Schedule *schedule) {
    Time now = schedule->clock.now, ms = (schedule->frames.due - now - 1) / MILLISECOND + 1;
    if (may_slip(schedule) && schedule->frames.due > now && ms <= races_of(schedule)->slack &&
        pick(races_of(schedule), 2))
        slip(schedule, (int)ms);
}

// From `from` up to a task with no source: the first task of the least source above `source`, or 0.
// Going by source, and not by arrival, is what lets a plan be repeated.
static TaskRef next_source(const Schedule *schedule, TaskRef from, int64_t source) {
    TaskRef found = 0;
    for (TaskRef ref = from; ref != schedule->batch;) {
        const Task *task = task_at(schedule->pool, ref);
        if (!task->source) break;
        if (task->source > source &&
            (!found || task->source < task_at(schedule->pool, found)->source))
            found = ref;
        ref = task->next;
    }
    return found;
}

// Tasks of one source keep their order, and a task with no source keeps its place.
static void order_poll(Schedule *schedule) {
    Races *races = races_of(schedule);
    const TaskPool *pool = schedule->pool;
    // Whether something could run ahead of a result that came a turn later.
    bool has_rival = list_first(pool, schedule->queues[TASK_IMMEDIATE]) ||
                     list_first(pool, schedule->queues[TASK_CLOSE]) ||
                     list_first(pool, schedule->queues[TASK_PENDING]) ||
                     timers_due_after(&schedule->timers, 0, -1, schedule->clock.now) != NEVER ||
                     next_slip(schedule, 0, races->slack - 1);
    for (TaskRef at = task_at(pool, schedule->batch)->next; at != schedule->batch;) {
        TaskRef firsts[MOST_SOURCES], first = next_source(schedule, at, 0);
        int count = 0;
        for (; first && count < MOST_SOURCES; count++) {
            firsts[count] = first;
            first = next_source(schedule, at, task_at(pool, first)->source);
        }
        races->is_cut |= first != 0;
        int outcome = pick(races, count + (has_rival && races->slack > 0));
        if (count && outcome == count) {
            races->slack--;
            schedule_put_off(schedule, at);
            return;
        }
        if (count && firsts[outcome] != at) {
            list_remove(pool, task_at(pool, firsts[outcome]));
            list_insert(pool, at, firsts[outcome], task_at(pool, firsts[outcome]));
        } else {
            at = task_at(pool, at)->next;
        }
        has_rival = true;
    }
}

#define QUIET (10 * MILLISECOND) // I/O that is slower than this comes when it comes
#define WAIT_EFFORT 1000

static size_t count_results(const Schedule *schedule) {
    size_t count = 0;
    TaskRef list = schedule->queues[TASK_POLL];
    for (TaskRef ref = list; (ref = task_at(schedule->pool, ref)->next) != list;) count++;
    return count;
}

// Lets the I/O that is under way complete before a poll phase, so that the plan decides its order,
// and chance does not. The virtual clock stands still meanwhile.
static void gather(Runtime *rt, Schedule *schedule) {
    if (schedule->phase != PHASE_WAIT || schedule->clock.waiting_since != NEVER) return;
    Time ends_at = system_time() + QUIET;
    while (rt->host.has_backend && !rt->closed && count_results(schedule) < schedule->awaited) {
        Time left = ends_at - system_time();
        if (left <= 0) {
            races_of(schedule)->effort += WAIT_EFFORT;
            return;
        }
        host_poll(rt, left);
    }
}

bool races_disturb(Schedule *schedule, Moment moment) {
    switch (moment) {
    case MOMENT_FIRST_TURN: return hurry_first_turn(schedule);
    case MOMENT_TURN: slip_before_turn(schedule); break;
    case MOMENT_ARMING: slip_before_arming(schedule); break;
    case MOMENT_TIME_USED: break;
    case MOMENT_FRAME: slip_before_frame(schedule); break;
    case MOMENT_GATHER: gather(races_of(schedule)->rt, schedule); break;
    case MOMENT_POLL: order_poll(schedule); break;
    }
    return false;
}
