#include "kit/races.h"

#include "kit/replies.h"
#include "kit/slips.h"
#include "port/system.h"

#define MOST_SOURCES 8           // of which any may be next
#define QUIET (10 * MILLISECOND) // I/O that is slower than this comes when it comes
#define WAIT_EFFORT 1000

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

// Tasks of one source keep their order, and a reply or a task with no source keeps its place.
static void order_poll(Schedule *schedule) {
    Races *races = races_of(schedule);
    const TaskPool *pool = schedule->pool;
    // Whether something could run ahead of a result that came a turn later.
    bool has_rival = list_first(pool, schedule->queues[TASK_IMMEDIATE]) ||
                     list_first(pool, schedule->queues[TASK_CLOSE]) ||
                     list_first(pool, schedule->queues[TASK_PENDING]) ||
                     timers_due_after(&schedule->timers, 0, -1, schedule->clock.now) != NEVER ||
                     slips_could_make_due(schedule, races->slips.slack - 1);
    for (TaskRef at = task_at(pool, schedule->batch)->next; at != schedule->batch;) {
        TaskRef firsts[MOST_SOURCES];
        TaskRef first = task_at(pool, at)->source < 0 ? 0 : next_source(schedule, at, 0);
        int count = 0;
        for (; first && count < MOST_SOURCES; count++) {
            firsts[count] = first;
            first = next_source(schedule, at, task_at(pool, first)->source);
        }
        races->choices.is_cut |= first != 0;
        int outcomes = count + (has_rival && races->slips.slack > 0);
        int outcome = choices_decide(&races->choices, POINT_POLL, outcomes, step_now(schedule));
        if (count && outcome == count) {
            races->slips.slack--;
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

static bool has_io_under_way(const Schedule *schedule) {
    return schedule->awaited &&
           outside_count_results(schedule) <
               (races_of(schedule)->is_v1 ? schedule->awaited : outside_count_busy(schedule));
}

// Lets the I/O that is under way complete before a poll phase, so that the plan decides its order,
// and chance does not. The virtual clock stands still meanwhile.
static void gather(Runtime *rt, Schedule *schedule) {
    if (schedule->phase != PHASE_WAIT || schedule->clock.waiting_since != NEVER ||
        !schedule->awaited)
        return;
    Time ends_at = system_time() + QUIET;
    while (rt->host.has_backend && !rt->closed && has_io_under_way(schedule)) {
        Time left = ends_at - system_time();
        if (left <= 0) {
            races_of(schedule)->effort += WAIT_EFFORT;
            return;
        }
        host_poll(rt, left);
    }
}

static void count_turn(Races *races, const Schedule *schedule) {
    int64_t jobs = 0;
    for (int queue = 0; queue < RING_KINDS; queue++) jobs += (int64_t)schedule->rings[queue].added;
    races->effort += 1 + jobs - races->jobs;
    races->jobs = jobs;
}

static bool disturb(Schedule *schedule, Moment moment) {
    Races *races = races_of(schedule);
    switch (moment) {
    case MOMENT_FIRST_TURN: return slips_hurry_first_turn(schedule);
    case MOMENT_TURN:
        count_turn(races, schedule);
        slips_before_turn(schedule);
        break;
    case MOMENT_ARMING:
        races->effort++;
        replies_note_arming(schedule);
        slips_before_arming(schedule);
        break;
    case MOMENT_TIME_USED: races->slips.all_matter = true; break;
    case MOMENT_FRAME: slips_before_frame(schedule); break;
    case MOMENT_GATHER:
        gather(races->outside.rt, schedule);
        outside_settle(schedule);
        replies_before_wait(schedule);
        break;
    case MOMENT_POLL: order_poll(schedule); break;
    }
    return false;
}

static int next_in_gap(Schedule *schedule) {
    slips_note_task(schedule, NULL);
    slips_look_ahead(schedule);
    if (replies_take(schedule)) return NEXT_TASK;
    schedule->disturber->next = NULL;
    Next next = schedule_advance(schedule);
    schedule->disturber->next = next_in_gap;
    if (next == NEXT_TASK) {
        slips_note_task(schedule, schedule->taken_task);
        replies_note_taken(schedule);
    }
    if (next == NEXT_IDLE) count_turn(races_of(schedule), schedule);
    return (int)next;
}

Races *races_find(const Schedule *schedule) {
    return schedule->disturber && schedule->disturber->next ? races_of(schedule) : NULL;
}

void races_reset(Races *races, Runtime *rt, int slack, bool is_v1) {
    races->outside = outside_make(rt);
    races->outside.disturber = (Disturber){disturb, is_v1 ? NULL : next_in_gap};
    races->is_v1 = is_v1;
    races->effort = races->jobs = 0;
    races->slips = (Slips){.slack = slack};
    races->replies = (Replies){.running = -1, .open_point = -1, .breadth = 1};
    choices_reset(&races->choices);
}

void races_attach(Races *races, Schedule *schedule) {
    ProfileName name = schedule->profile.name;
    races->replies.late = tasks_new(schedule->pool, TASK_LIST);
    schedule_set_profile(schedule, races->is_v1 ? profile_get_v1(name) : profile_get(name));
    schedule_set_disturber(schedule, &races->outside.disturber);
}

void races_detach(Schedule *schedule) {
    Races *races = races_of(schedule);
    replies_release_all(schedule);
    tasks_free(schedule->pool, races->replies.late);
    races->replies.late = 0;
    schedule_set_disturber(schedule, NULL);
}

void races_conclude(Races *races) {
    Choices *choices = &races->choices;
    for (int point = 0; point < choices->points; point++) {
        if (choices->kinds[point] == POINT_ARRIVAL && races->slips.all_matter)
            choices->worth[point] = 2;
        if (choices->kinds[point] == POINT_SLIP && !races->slips.all_matter &&
            point >= races->slips.matter)
            choices->worth[point] = 1;
    }
}
