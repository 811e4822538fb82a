// Putting work on the schedule and taking it off. phases.c has the order in which it runs.
#include "core/schedule.h"

#define CLAMPED_DELAY 4

_Static_assert(DELAY_NEVER < (NEVER - END_OF_TIME) / MILLISECOND, "a deadline must not overflow");

void schedule_init(Schedule *schedule, TaskPool *pool, const Profile *profile, ClockKind clock) {
    *schedule = (Schedule){.pool = pool,
                           .timers = {.pool = pool},
                           .profile = *profile,
                           .group_delay = -1,
                           .cleared_at = -1,
                           .batch_kind = TASK_FREE,
                           .frames = {.due = NEVER, .by_host = clock == HOST_CLOCK}};
    clock_init(&schedule->clock, clock);
    for (int i = 0; i < TASK_QUEUES; i++) schedule->queues[i] = tasks_new(pool, TASK_LIST);
    schedule->batch = tasks_new(pool, TASK_LIST);
    schedule->dated = tasks_new(pool, TASK_LIST);
}

void schedule_destroy(Schedule *schedule) {
    if (!schedule->batch) return;
    for (int i = 0; i < RING_KINDS; i++) ring_release(&schedule->rings[i], &schedule->pool->memory);
    for (int i = 0; i < TASK_QUEUES; i++) tasks_free(schedule->pool, schedule->queues[i]);
    tasks_free(schedule->pool, schedule->batch);
    tasks_free(schedule->pool, schedule->dated);
    timers_destroy(&schedule->timers);
    frames_destroy(&schedule->frames, &schedule->pool->memory);
    schedule->batch = 0;
}

ALWAYS_INLINE void arm_at(Schedule *schedule, TaskRef ref, Task *task, Time deadline,
                          int64_t delay) {
    task->deadline = deadline;
    task->odd_turn = schedule->turn & 1;
    if (UNLIKELY(delay == 0)) {
        task->after_cleared = deadline == schedule->cleared_at;
        schedule->cleared_at = -1;
    }
    if (task->state == TASK_ARMED) {
        // As in Node, a group whose only timer is refreshed keeps its place in the heap.
        if (task->prev == task->next && task->next == timers_group(&schedule->timers, delay))
            return;
        timers_remove(&schedule->timers, task);
    }
    task->state = TASK_ARMED;
    timers_add(&schedule->timers, ref, task, delay);
}

static int64_t clamp(int64_t delay, unsigned level) {
    return level == CLAMPED_LEVEL && delay < CLAMPED_DELAY ? CLAMPED_DELAY : delay;
}

// As Chromium does, it skips the beats that have passed, and one that is less than a twentieth of
// the period away. The beat at which the clamp sets in is put off by the difference.
static void arm_on_grid(Schedule *schedule, TaskRef ref, Task *task, Time now, int64_t old_delay,
                        int64_t delay) {
    Time period = old_delay * MILLISECOND, late = now + period / 20 - task->deadline;
    Time beats = late > 0 ? (late - 1) / period + 1 : 1;
    Time deadline = task->deadline + beats * period + (delay - old_delay) * MILLISECOND;
    // It joins the group of the time that is left, where those before it are due sooner.
    int64_t left = (deadline - now) / MILLISECOND;
    arm_at(schedule, ref, task, deadline, left ? left : 1);
}

void schedule_arm(Schedule *schedule, TaskRef ref, Task *task, Time start) {
    int64_t delay = (int64_t)task->delay;
    if (delay < schedule->profile.least_delay) delay = schedule->profile.least_delay;
    if (schedule->profile.clamps_nested && task->kind != TASK_IMMEDIATE) {
        int64_t old_delay = clamp(delay, task->level);
        task->level = schedule->level + (schedule->level < CLAMPED_LEVEL);
        delay = clamp(delay, task->level);
        bool repeats = task->kind == TASK_INTERVAL && task->running && task->state == TASK_LOOSE;
        if (repeats && schedule->profile.keeps_grid) {
            if (old_delay) {
                arm_on_grid(schedule, ref, task, start, old_delay, delay);
                return;
            }
            // Chromium has queued the next beat before the clamp sets in, and then clears it.
            if (delay) schedule->cleared_at = schedule->task_began;
        }
    }
    if (UNLIKELY(delay == 0) && schedule->profile.queues_late) start = schedule->task_began;
    // The real clock's reading was cut to a microsecond, and a timer must never be early.
    Time span = delay * MILLISECOND + (delay && schedule->clock.kind == REAL_CLOCK);
    arm_at(schedule, ref, task, delay == DELAY_NEVER ? NEVER : start + span, delay);
}

void schedule_add_first(Schedule *schedule, TaskRef ref) {
    TaskKind kind = task_at(schedule->pool, ref)->kind;
    if (is_timer_kind(kind)) {
        REQUIRE(schedule->phase == PHASE_TIMERS);
        schedule->batch_kind = kind;
    }
    TaskRef list = kind == schedule->batch_kind ? schedule->batch : schedule->queues[kind];
    unsigned queued = schedule->queued;
    schedule_enqueue(schedule, ref, task_at(schedule->pool, ref), kind,
                     task_at(schedule->pool, list)->next);
    if (list == schedule->batch) schedule->queued = queued;
}

void schedule_freeze(Schedule *schedule, TaskRef ref, Time now) {
    Task *task = task_at(schedule->pool, ref);
    schedule_disturb(schedule, MOMENT_TIME_USED);
    schedule_count(schedule, task, -1);
    schedule_remove(schedule, ref, task);
    if (task->deadline != NEVER) task->deadline = task->deadline > now ? task->deadline - now : 0;
    task->state = TASK_FROZEN;
}

void schedule_thaw(Schedule *schedule, TaskRef ref, Time now) {
    Task *task = task_at(schedule->pool, ref);
    Time left = task->deadline;
    arm_at(schedule, ref, task, time_add(now, left), time_min(left / MILLISECOND, DELAY_NEVER));
    schedule_count(schedule, task, 1);
}

void schedule_note_cleared(Schedule *schedule, TaskRef ref) {
    const Task *task = task_at(schedule->pool, ref);
    if (task->state != TASK_ARMED) return;
    Task *next = task_at(schedule->pool, task->next);
    bool has_delay = task->delay || task->level == CLAMPED_LEVEL;
    Time seen = schedule->profile.queues_late ? schedule->task_began : schedule->phase_time;
    if (next->kind == TASK_LIST) {
        if (!has_delay) schedule->cleared_at = task->deadline;
    } else if (!has_delay || next->deadline <= seen) {
        next->after_cleared = true;
    }
}

void schedule_date(Schedule *schedule, TaskRef ref) {
    Task *task = task_at(schedule->pool, ref);
    list_remove(schedule->pool, task);
    list_insert(schedule->pool, schedule->dated, ref, task);
    task->deadline = schedule->clock.ceiling;
    schedule->has_dated = true;
}

void schedule_put_off(Schedule *schedule, TaskRef from) {
    const TaskPool *pool = schedule->pool;
    TaskRef before = task_at(pool, schedule->queues[TASK_POLL])->next;
    schedule->queued |= 1U << TASK_POLL;
    for (TaskRef next; from != schedule->batch; from = next) {
        next = task_at(pool, from)->next;
        list_remove(pool, task_at(pool, from));
        list_insert(pool, before, from, task_at(pool, from));
    }
}
