#include "core/races.h"

#include "core/schedule.h"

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
    schedule->races->slack -= ms;
    clock_pass(&schedule->clock, ms * MILLISECOND);
}

// The least slip, above `ms` and up to `most`, that makes another timer or a frame due; or 0.
static int next_slip(Schedule *schedule, int ms, int most) {
    Time now = time_floor(schedule->clock.now), after = time_add(now, ms * MILLISECOND);
    Time limit = time_add(now, most * MILLISECOND);
    Time due = timers_due_after(&schedule->timers, 0, after, limit);
    if (schedule->frame_at > after) due = time_min(due, schedule->frame_at);
    return due > limit ? 0 : (int)((due - now + MILLISECOND - 1) / MILLISECOND);
}

bool races_hurry_first_turn(Schedule *schedule) {
    return may_slip(schedule) && schedule->profile.least_delay && schedule->timers.count &&
           pick(schedule->races, 2);
}

// A slip that makes nothing due can as well be left to the next point.
void races_slip_before_turn(Schedule *schedule) {
    Races *races = schedule->races;
    int64_t jobs = 0;
    for (int queue = 0; queue < JOB_QUEUES; queue++) jobs += (int64_t)schedule->rings[queue].added;
    races->effort += 1 + jobs - races->jobs;
    races->jobs = jobs;
    if (!may_slip(schedule)) return;
    int slips = 0, ms = 0;
    while ((ms = next_slip(schedule, ms, races->slack))) slips++;
    for (int i = pick(races, 1 + slips); i > 0; i--) ms = next_slip(schedule, ms, races->slack);
    slip(schedule, ms);
}

// With no other deadline, a slip would move everything alike.
void races_slip_before_arming(Schedule *schedule) {
    schedule->races->effort++;
    if (may_slip(schedule) && (schedule->timers.count || schedule->frame_at != NEVER))
        slip(schedule, pick(schedule->races, 1 + schedule->races->slack));
}

void races_slip_before_frame(Schedule *schedule) {
    Time now = schedule->clock.now, ms = (schedule->frame_at - now - 1) / MILLISECOND + 1;
    if (may_slip(schedule) && schedule->frame_at > now && ms <= schedule->races->slack &&
        pick(schedule->races, 2))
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

// Moves the batch, from `from` on, to the front of the next turn's.
static void put_off(Schedule *schedule, TaskRef from) {
    const TaskPool *pool = schedule->pool;
    TaskRef before = task_at(pool, schedule->queues[TASK_POLL])->next;
    schedule->queued |= 1U << TASK_POLL;
    for (TaskRef next; from != schedule->batch; from = next) {
        next = task_at(pool, from)->next;
        list_remove(pool, task_at(pool, from));
        list_insert(pool, before, from, task_at(pool, from));
    }
}

void races_order_poll(Schedule *schedule) {
    Races *races = schedule->races;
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
            put_off(schedule, at);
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
