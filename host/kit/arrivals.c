#include "kit/arrivals.h"

#include "kit/replies.h"

#define NO_TIMER_ROOM (24 * 3600 * 1000) // how late a reply may be when no timer limits that
#define MOST_ROOM (INT32_MAX - 1)
#define MOST_CROSSED 256 // timers that are pending at one time

// From now on, new tasks follow this arrival.
static void follow(Races *races, int arrival) {
    Arrivals *arrivals = &races->arrivals;
    if (arrival == arrivals->current) return;
    arrivals->current = arrival;
    if (arrivals->spells == MOST_SPELLS)
        races->choices.cuts |= CUT_CROSSINGS;
    else
        races->spell[arrivals->spells++] = (Spell){races->outside.rt->last_serial, arrival};
}

// The arrival that a task follows, or 0 if its time is fixed.
static int leader_of(const Schedule *schedule, TaskRef ref) {
    const Races *races = races_of(schedule);
    if (!task_at(schedule->pool, ref)->has_extra) return 0;
    uint32_t serial = task_extra(schedule->pool, ref)->serial;
    int low = 0, high = races->arrivals.spells; // to count the spells that began before it
    while (low < high) {
        int middle = (low + high) / 2;
        if ((int32_t)(serial - races->spell[middle].after_serial) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? races->spell[low - 1].arrival : 0;
}

// The arrival that the timer which is due at `due` follows.
static int leader_at(const Schedule *schedule, Time due) {
    for (uint32_t i = 0; i < schedule->timers.count; i++) {
        TaskRef first = list_first(schedule->pool, schedule->timers.heap[i].list);
        if (task_at(schedule->pool, first)->deadline == due) return leader_of(schedule, first);
    }
    return 0;
}

// The outcomes of an arrival's point: at once; 1 ms before the end of its room; then 1 ms late,
// 2 ms, and so on.
static int decide_delay(Schedule *schedule, Name reply, int room) {
    Choices *choices = &races_of(schedule)->choices;
    RunStep step = step_now(schedule);
    step.name = name_from(reply, UINT32_MAX);
    int point = choices->points, outcome = choices_decide(choices, POINT_ARRIVAL, room + 2, step);
    if (choices->points > point) choices->worth[point] = 1;
    return outcome == 1 ? room - 1 : outcome ? outcome - 1 : 0;
}

void arrivals_decide(Schedule *schedule, Name reply) {
    Races *races = races_of(schedule);
    Arrivals *arrivals = &races->arrivals;
    Clock *clock = &schedule->clock;
    if (replies_have_ready_rival(schedule)) return; // no time passes while work is ready
    Time due = replies_next_deadline(schedule), now = time_floor(clock->now);
    bool is_by_hand = clock->kind == HOST_CLOCK, has_limit = due != NEVER || is_by_hand;
    // With no timer, all moves alike, which only a script that has read the clock can tell.
    if (!has_limit && !arrivals->uses_time) return;
    Time span = has_limit ? (time_min(due, clock->ceiling) - now) / MILLISECOND : NO_TIMER_ROOM;
    int room = (int)time_min(span, MOST_ROOM), point = races->choices.points;
    bool is_in_version_2 = !is_by_hand && has_limit && due - MILLISECOND > clock->now;
    if (!is_in_version_2 && room > 0 && !races_use_version(races, 3)) return;
    int delay = room > 0 ? decide_delay(schedule, reply, room) : 0;
    // A room that is too long for a key still ends at its timer.
    clock_pass(clock, (delay && delay == room - 1 ? span - 1 : delay) * MILLISECOND);
    races->arrival[arrivals->count++] = (Arrival){
        .point = races->choices.points > point ? point : -1,
        .delay = delay,
        .room = room > 0 ? room : 0,
        .after = arrivals->current,
        .before = due <= clock->ceiling ? leader_at(schedule, due) : 0,
    };
    follow(races, arrivals->count);
}

static void add_crossing(Races *races, int mover, int other, Time distance) {
    Arrivals *arrivals = &races->arrivals;
    if (mover == other) return;
    // Two timers that are due together may run in either order, so a tie is tried first.
    int ms = (int)time_min(distance < MILLISECOND ? 1 : distance / MILLISECOND, MOST_ROOM);
    if (arrivals->crossings == MOST_CROSSINGS)
        races->choices.cuts |= CUT_CROSSINGS;
    else
        races->crossing[arrivals->crossings++] = (Crossing){mover, other, ms};
}

// The timer that is about to run could run after any that is pending, if its arrival were later.
static void note_crossings(Schedule *schedule, int mover, Time deadline) {
    Races *races = races_of(schedule);
    const TaskPool *pool = schedule->pool;
    int count = 0;
    for (uint32_t i = 0; i < schedule->timers.count; i++) {
        TaskRef list = schedule->timers.heap[i].list;
        for (TaskRef ref = list; (ref = task_at(pool, ref)->next) != list;) {
            if (count++ == MOST_CROSSED) {
                races->choices.cuts |= CUT_CROSSINGS;
                return;
            }
            Time distance = task_at(pool, ref)->deadline - deadline;
            add_crossing(races, mover, leader_of(schedule, ref), distance);
        }
    }
    // So could it after the end of a move by hand, and after what the timer before it has queued.
    if (schedule->clock.kind == HOST_CLOCK)
        add_crossing(races, mover, 0, schedule->clock.ceiling + MILLISECOND - deadline);
    if (replies_have_ready_rival(schedule)) add_crossing(races, mover, races->arrivals.current, 0);
}

void arrivals_note_task(Schedule *schedule) {
    Races *races = races_of(schedule);
    if (!races->arrivals.count) return;
    const Task *task = schedule->taken_task;
    bool is_timer = is_timer_kind(task->kind);
    int leader = is_timer ? leader_of(schedule, schedule->taken) : races->arrivals.current;
    if (is_timer && leader) note_crossings(schedule, leader, task->deadline);
    follow(races, leader);
}

void arrivals_note_time_used(Races *races) {
    races->arrivals.uses_time = true;
    races->arrivals.exact = races->arrivals.count;
}

// After a pause, a refresh or a look at the clock, a timer may count from any time.
void arrivals_note_arming(Races *races) {
    if (races->arrivals.uses_time) arrivals_note_time_used(races);
}

void arrivals_note_move(Races *races, bool has_ended) {
    if (has_ended) follow(races, 0);
    if (races->arrivals.current) arrivals_note_time_used(races);
}
