#include "kit/slips.h"

#include "kit/replies.h"

#define MOST_GROUPS 16  // of near timers, beyond which they are taken to race
#define MOST_MEMBERS 64 // of one such group, likewise

// Not while time is moved by hand.
static bool may_slip(const Schedule *schedule) { return schedule->clock.kind == VIRTUAL_CLOCK; }

static int decide(Schedule *schedule, int outcomes) {
    return choices_decide(&races_of(schedule)->choices, POINT_SLIP, outcomes, step_now(schedule));
}

static void slip(Schedule *schedule, int ms) {
    races_of(schedule)->slips.slack -= ms;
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

bool slips_could_make_due(Schedule *schedule, int most) { return next_slip(schedule, 0, most); }

static void let_all_so_far_matter(Races *races) { races->slips.matter = races->choices.points; }

bool slips_hurry_first_turn(Schedule *schedule) {
    if (!may_slip(schedule) || !schedule->profile.least_delay || !schedule->timers.count)
        return false;
    bool hurries = decide(schedule, 2);
    if (schedule->awaited || replies_have_ready_rival(schedule))
        let_all_so_far_matter(races_of(schedule));
    return hurries;
}

// A slip that makes nothing due can as well be left to the next point.
void slips_before_turn(Schedule *schedule) {
    if (!may_slip(schedule)) return;
    int slack = races_of(schedule)->slips.slack, slips = 0, ms = 0;
    while ((ms = next_slip(schedule, ms, slack))) slips++;
    for (int i = decide(schedule, 1 + slips); i > 0; i--) ms = next_slip(schedule, ms, slack);
    slip(schedule, ms);
    slips_look_ahead(schedule);
}

// With no other deadline, a slip would move everything alike.
void slips_before_arming(Schedule *schedule) {
    const Slips *slips = &races_of(schedule)->slips;
    bool has_others = schedule->timers.count || schedule->frames.due != NEVER || slips->in_interval;
    if (may_slip(schedule) && has_others) slip(schedule, decide(schedule, 1 + slips->slack));
}

void slips_note_task(Schedule *schedule, const Task *task) {
    races_of(schedule)->slips.in_interval = task && task->kind == TASK_INTERVAL;
}

void slips_before_frame(Schedule *schedule) {
    Races *races = races_of(schedule);
    Time now = schedule->clock.now, ms = (schedule->frames.due - now - 1) / MILLISECOND + 1;
    if (may_slip(schedule) && schedule->frames.due > now && ms <= races->slips.slack &&
        decide(schedule, 2))
        slip(schedule, (int)ms);
    let_all_so_far_matter(races);
}

// The timers of one delay that the slack could make due.
typedef struct NearGroup {
    int64_t delay;
    TaskRef first, last;
    bool is_irregular; // it may run out of the order of the deadlines
} NearGroup;

typedef struct Near {
    Time limit;
    int count;
    bool races;
    NearGroup groups[MOST_GROUPS];
} Near;

static void add_group(const Schedule *schedule, const TimerGroup *group, Near *near) {
    const TaskPool *pool = schedule->pool;
    TaskRef ref = list_first(pool, group->list);
    NearGroup found = {.delay = group->delay, .first = ref};
    found.is_irregular = group->deadline < task_at(pool, ref)->deadline || !group->delay;
    int members = 0;
    for (const Task *task; ref != group->list && !near->races; ref = task->next) {
        task = task_at(pool, ref);
        if (task->deadline > near->limit) break;
        // Under a profile that batches, a slip decides whether a checkpoint comes between two.
        near->races = members++ == (schedule->profile.batches ? 1 : MOST_MEMBERS);
        found.last = ref;
        found.is_irregular |= task->kind == TASK_INTERVAL; // it counts from before it was armed
    }
    near->races |= members && near->count == MOST_GROUPS;
    if (members && !near->races) near->groups[near->count++] = found;
}

static void find_near(const Schedule *schedule, uint32_t position, Near *near) {
    const Timers *timers = &schedule->timers;
    if (near->races || position >= timers->count || timers->heap[position].deadline > near->limit)
        return;
    add_group(schedule, &timers->heap[position], near);
    for (uint32_t child = 4 * position + 1; child <= 4 * position + 4; child++)
        find_near(schedule, child, near);
}

// Whether all of one group are known to have been set before any of the other.
static bool precedes(const TaskPool *pool, const NearGroup *group, const NearGroup *other) {
    const Task *a = task_at(pool, group->last), *b = task_at(pool, other->first);
    if (group->is_irregular || other->is_irregular) return false;
    Time lead = b->deadline - a->deadline - (other->delay - group->delay) * MILLISECOND;
    if (lead) return lead > 0;
    if (!a->has_extra || !b->has_extra) return a->id && a->id < b->id;
    return (int32_t)(task_extra(pool, other->first)->serial -
                     task_extra(pool, group->last)->serial) > 0;
}

// The clock never runs back, so a timer cannot overtake one that was set before it with no longer
// a delay. Any other two that are near each other may change places.
static bool near_timers_race(const TaskPool *pool, const Near *near) {
    for (int i = 0; i < near->count; i++) {
        for (int j = 0; j < near->count; j++) {
            const NearGroup *shorter = &near->groups[i], *longer = &near->groups[j];
            if (shorter->delay < longer->delay && !precedes(pool, shorter, longer)) return true;
        }
    }
    return near->races;
}

void slips_look_ahead(Schedule *schedule) {
    Races *races = races_of(schedule);
    if (races->slips.all_matter || races->slips.matter == races->choices.points) return;
    Near near = {.limit = time_add(schedule->clock.now, races->slips.slack * MILLISECOND)};
    timers_order_new(&schedule->timers);
    find_near(schedule, 0, &near);
    // With nothing alive, a slip decides whether a timer that keeps no loop alive still runs.
    if (schedule->frames.due != NEVER || near_timers_race(schedule->pool, &near) ||
        (near.count &&
         (!schedule->alive || replies_have_ready_rival(schedule) || outside_count_busy(schedule))))
        let_all_so_far_matter(races);
}
