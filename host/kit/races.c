#include "kit/races.h"

#include "kit/arrivals.h"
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
        if (first) races->choices.cuts |= CUT_POINTS;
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
    size_t results = outside_count_results(schedule);
    if (races_of(schedule)->version == 1) return results < schedule->awaited;
    return results + outside_count_known(schedule) < outside_count_busy(schedule);
}

// Lets the I/O that is under way complete before a poll phase, so that the plan decides its order,
// and chance does not. The virtual clock stands still meanwhile.
static void gather(Runtime *rt, Schedule *schedule) {
    if (schedule->phase != PHASE_WAIT || schedule->clock.waiting_since != NEVER ||
        !schedule->awaited)
        return;
    Time ends_at = system_time() + QUIET;
    while (rt->host.has_backend && !rt->closed && has_io_under_way(schedule)) {
        if (outside_carry(schedule, true) && !has_io_under_way(schedule)) return;
        Time left = ends_at - system_time();
        if (left <= 0) {
            races_of(schedule)->effort += WAIT_EFFORT;
            races_of(schedule)->choices.cuts |= CUT_IO;
            return;
        }
        host_poll(rt, left);
        outside_carry(schedule, true);
    }
}

// Whether only a program that the scenario has not started could still make anything happen.
static bool is_deadlocked(Schedule *schedule) {
    const Races *races = races_of(schedule);
    return races->outside.carrier && races->version >= 3 && !(races->choices.cuts & CUT_IO) &&
           schedule->clock.kind == VIRTUAL_CLOCK && schedule->phase == PHASE_WAIT &&
           schedule->awaited && !schedule_is_ready(schedule) &&
           replies_next_deadline(schedule) == NEVER && !outside_count_busy(schedule);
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
        arrivals_note_arming(races);
        slips_before_arming(schedule);
        break;
    case MOMENT_TIME_USED:
        races->slips.all_matter = true;
        arrivals_note_time_used(races);
        break;
    case MOMENT_FRAME:
        // Frames keep to their own beat, which a timer that follows an arrival may cross.
        if (schedule->timers.count) arrivals_note_time_used(races);
        slips_before_frame(schedule);
        break;
    case MOMENT_GATHER:
        gather(races->outside.rt, schedule);
        outside_settle(schedule);
        replies_before_wait(schedule);
        if (is_deadlocked(schedule)) outside_give_up(schedule);
        break;
    case MOMENT_POLL: order_poll(schedule); break;
    }
    return false;
}

static int next_in_gap(Schedule *schedule) {
    outside_carry(schedule, false);
    slips_note_task(schedule, NULL);
    slips_look_ahead(schedule);
    if (replies_take(schedule)) return NEXT_TASK;
    schedule->disturber->next = NULL;
    Next next = schedule_advance(schedule);
    schedule->disturber->next = next_in_gap;
    if (next == NEXT_TASK) {
        slips_note_task(schedule, schedule->taken_task);
        arrivals_note_task(schedule);
        replies_note_taken(schedule);
    }
    if (next == NEXT_IDLE) count_turn(races_of(schedule), schedule);
    return (int)next;
}

Races *races_find(const Schedule *schedule) {
    return schedule->disturber && schedule->disturber->next ? races_of(schedule) : NULL;
}

void races_reset(Races *races, Runtime *rt, int version, int slack, int resets) {
    races->outside = outside_make(rt);
    races->outside.disturber = (Disturber){disturb, version == 1 ? NULL : next_in_gap};
    races->version = version;
    races->version_used = resets ? 3 : version < 2 ? version : 2;
    races->resets = resets;
    races->arrivals = (Arrivals){0};
    races->effort = races->jobs = 0;
    races->slips = (Slips){.slack = slack};
    races->replies = (Replies){.running = -1, .open_point = -1, .breadth = 1};
    choices_reset(&races->choices);
}

void races_attach(Races *races, Schedule *schedule) {
    ProfileName name = schedule->profile.name;
    races->replies.late = tasks_new(schedule->pool, TASK_LIST);
    schedule_set_profile(schedule, races->version == 1 ? profile_get_v1(name) : profile_get(name));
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
        if (choices->kinds[point] == POINT_SLIP && !races->slips.all_matter &&
            point >= races->slips.matter)
            choices->worth[point] = 1;
    }
}
