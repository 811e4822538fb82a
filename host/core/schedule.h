// The scheduler: says which job or task is next, and runs none itself. All of its position is in
// this struct, so whoever drives it can stop between any two jobs.
//
// A turn is: 1. timers, 2. pending, 3. poll, 4. check, 5. close, 6. frame. A checkpoint comes
// before each task: ticks, then microtasks, until both are empty; then the rejections are judged.
#ifndef CORE_SCHEDULE_H
#define CORE_SCHEDULE_H

#include "core/jobs.h"
#include "core/profile.h"
#include "core/races.h"
#include "core/timers.h"

typedef enum JobQueue {
    QUEUE_TICKS,
    QUEUE_MICROTASKS,
    QUEUE_HANDLED,    // reported rejections that have got a handler since
    QUEUE_REJECTIONS, // rejections that had no handler
    JOB_QUEUES
} JobQueue;

typedef enum Phase {
    PHASE_MAIN, // before the first turn
    PHASE_FIRST_WAIT,
    PHASE_AT_REST, // found to have no work
    PHASE_BETWEEN_TURNS,
    PHASE_TIMERS,
    PHASE_PENDING,
    PHASE_WAIT, // the first half of poll
    PHASE_POLL,
    PHASE_CHECK,
    PHASE_CLOSE,
    PHASE_FRAME
} Phase;

// What the driver must do.
typedef enum Next {
    NEXT_JOB,  // take one from rings[draining]
    NEXT_TASK, // run `taken`
    NEXT_WAIT, // call schedule_wait_time, gather what came from outside, call schedule_end_wait
    NEXT_SPUN, // work has kept the loop busy for many turns: a good place to end a step
    NEXT_IDLE  // nothing keeps the loop alive
} Next;

typedef struct Schedule {
    JobRing rings[JOB_QUEUES];
    JobQueue draining;
    uint64_t judged_until; // the end of the rejections that are being judged
    uint64_t sent_until;   // the same, as a rejection was last sent on to a task
    bool in_batch;         // the profile holds back the checkpoint

    Phase phase;
    uint64_t turn;
    bool first_turn;     // since the loop was at rest
    uint32_t busy_turns; // in a row, with no wait in poll
    TaskRef queues[TASK_QUEUES];
    unsigned queued;     // a bit for each queue that has had a task since its phase last began
    bool gathers;        // else poll has nothing to ask the driver while work is ready
    TaskRef batch;       // what was queued as this phase began
    TaskKind batch_kind; // TASK_FREE once the phase is over
    TaskRef taken;
    Task *taken_task;

    Timers timers;
    Time phase_time;     // as the timers or the frame began
    int64_t group_delay; // of the group that is being run, or -1
    TaskRef chosen;      // the timer of that group that runs after this checkpoint
    unsigned overtaken;  // timers that have run in a row while a task with no delay waited
    Time cleared_at;     // the deadline of a cleared task with no delay that stands last, or -1
    unsigned level;      // the timer nesting of the task that is running
    Time frame_at;
    uint64_t frames; // that have begun
    bool host_makes_frames;

    size_t alive;   // tasks that keep the loop alive
    size_t awaited; // the holds among them
    bool endless;   // the host keeps it alive

    Clock clock;
    Profile profile;
    TaskPool *pool;
    Races *races; // while they are being explored
} Schedule;

#define CLAMPED_LEVEL 7 // of timer nesting, from which a browser lengthens short delays
#define SCHEDULE_LISTS (TASK_QUEUES + 1)

// The pool must have room for SCHEDULE_LISTS tasks.
void schedule_init(Schedule *schedule, TaskPool *pool, const Profile *profile, ClockKind clock);

// Frees its memory and its lists, but not the tasks in them.
void schedule_destroy(Schedule *schedule);

// Makes the next turn a first one, as after a main script.
void schedule_restart(Schedule *schedule);

static inline JobQueue schedule_tick_queue(const Schedule *schedule) {
    return schedule->profile.has_node_queues ? QUEUE_TICKS : QUEUE_MICROTASKS;
}

// The time from which a timer that is set now counts.
static inline Time schedule_arming_time(Schedule *schedule) {
    if (schedule->clock.kind != REAL_CLOCK && UNLIKELY(schedule->races))
        races_slip_before_arming(schedule);
    return clock_start(&schedule->clock);
}

// Arms a timer that is loose or armed, counted from `start`. That needs timers_reserve, and room
// for one task in the pool.
void schedule_arm(Schedule *schedule, TaskRef ref, Task *task, Time start);

void schedule_want_frame(Schedule *schedule);

ALWAYS_INLINE void schedule_enqueue(Schedule *schedule, TaskRef ref, Task *task, TaskKind kind,
                                    TaskRef before) {
    task->state = TASK_QUEUED;
    list_insert(schedule->pool, before, ref, task);
    schedule->queued |= 1U << kind;
    if (kind == TASK_FRAME && schedule->frame_at == NEVER) schedule_want_frame(schedule);
}

// Adds a loose task, which may mean arming it.
ALWAYS_INLINE void schedule_add(Schedule *schedule, TaskRef ref, Task *task, TaskKind kind) {
    if (kind >= TASK_QUEUES || (kind == TASK_IMMEDIATE && !schedule->profile.has_node_queues))
        schedule_arm(schedule, ref, task, schedule_arming_time(schedule));
    else
        schedule_enqueue(schedule, ref, task, kind, schedule->queues[kind]);
}

// Puts a task ahead of the others of its queue, in the phase that is running if that is its own.
void schedule_add_first(Schedule *schedule, TaskRef ref);

// After a timer's callback. Node picks the group's next timer before the checkpoint, so a refresh
// from there comes too late for it.
void schedule_choose_timer(Schedule *schedule);

// The task with no delay that must run before the first timer of `group`, which is due; or 0.
TaskRef schedule_find_starving(Schedule *schedule, const TimerGroup *group);

// Before a task is removed for good. Chromium leaves a cleared task in its queue once that is due,
// where it counts among those that overtake or are overtaken.
void schedule_note_cleared(Schedule *schedule, TaskRef ref);

// Takes a task out of whatever list it is in.
ALWAYS_INLINE void schedule_remove(Schedule *schedule, TaskRef ref, Task *task) {
    TaskState state = task->state;
    task->state = TASK_LOOSE;
    if (state == TASK_ARMED) {
        if (ref == schedule->chosen) schedule->chosen = 0;
        timers_remove(&schedule->timers, task);
    } else if (state == TASK_QUEUED || state == TASK_HELD) {
        list_remove(schedule->pool, task);
    }
}

// Timers that stop or start together keep their order only if they are given the same `now`.
void schedule_freeze(Schedule *schedule, TaskRef ref, Time now);
void schedule_thaw(Schedule *schedule, TaskRef ref, Time now);

// Adds a task's share to the counts of what keeps the loop alive, or with -1 takes it away. Bracket
// any change of its state or of keeps_alive with the two.
static inline void schedule_count(Schedule *schedule, const Task *task, int sign) {
    if (!task->keeps_alive || task->state == TASK_FROZEN || task->state == TASK_HELD) return;
    schedule->alive += (size_t)sign;
    if (task->kind == TASK_HOLD) schedule->awaited += (size_t)sign;
}

// The host's frame, at its present time.
void schedule_frame(Schedule *schedule);

// When the next timer or frame is due, or NEVER.
Time schedule_deadline(Schedule *schedule);

// Whether there is something to do that needs no time to pass.
bool schedule_is_ready(const Schedule *schedule);

// Moves a simulated clock on, and returns how long poll must really wait: 0 or more, or NEVER.
Time schedule_wait_time(Schedule *schedule);

// False if the loop must still wait.
bool schedule_end_wait(Schedule *schedule, Time wait_time);

Next schedule_advance(Schedule *schedule);

static inline Next schedule_next(Schedule *schedule) {
    bool goes_on = schedule->draining <= QUEUE_MICROTASKS && !schedule->in_batch;
    if (goes_on && jobs_count(&schedule->rings[schedule->draining])) return NEXT_JOB;
    return schedule_advance(schedule);
}

#endif
