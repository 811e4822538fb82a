// The scheduler: says which job or task is next, and runs none itself. All of its position is in
// this struct, so whoever drives it can stop between any two jobs.
//
// A turn is: 1. timers, 2. pending, 3. poll, 4. check, 5. close, 6. frame. A checkpoint comes
// before each task: ticks, then microtasks, until both are empty; then the agenda; then the
// rejections are judged.
#ifndef CORE_SCHEDULE_H
#define CORE_SCHEDULE_H

#include "core/frames.h"
#include "core/profile.h"
#include "core/ring.h"
#include "core/timers.h"

typedef enum RingKind {
    QUEUE_TICKS,
    QUEUE_MICROTASKS,
    QUEUE_AGENDA,     // what the binding decides once those two are empty
    QUEUE_HANDLED,    // reported rejections that have got a handler since
    QUEUE_REJECTIONS, // rejections that had no handler
    RING_KINDS
} RingKind;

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

// The moments at which a real machine could do one thing or another.
typedef enum Moment {
    MOMENT_FIRST_TURN, // true starts it at once, where it would wait for the 1 ms timers
    MOMENT_TURN,       // a turn reads a simulated clock
    MOMENT_ARMING,     // so does a timer that is being set
    MOMENT_TIME_USED,  // a script reads the clock, or does what depends on its exact time
    MOMENT_FRAME,      // a frame is looked for
    MOMENT_GATHER,     // poll is about to wait
    MOMENT_POLL        // poll has its batch
} Moment;

struct Schedule;

// Makes those choices in the machine's place, for the race explorer.
typedef struct Disturber {
    bool (*at)(struct Schedule *schedule, Moment moment);
    // Optional: says what is Next when a checkpoint has ended, in the place of schedule_advance.
    int (*next)(struct Schedule *schedule);
} Disturber;

typedef struct Schedule {
    Ring rings[RING_KINDS];
    RingKind draining;
    uint64_t judged_until; // the end of the rejections that are being judged
    uint64_t sent_until;   // the same, as a rejection was last sent on to a task
    bool in_batch;         // the profile holds back the checkpoint
    bool is_cut;           // and does so after an error, until the next task has run
    uint64_t raised_in;    // the last turn in which an immediate raised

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
    Time task_began;     // under a profile that queues timers late
    int64_t group_delay; // of the group that is being run, or -1
    TaskRef chosen;      // the timer of that group that runs after this checkpoint
    unsigned overtaken;  // timers that have run in a row while a task with no delay waited
    Time cleared_at;     // the deadline of a cleared task with no delay that stands last, or -1
    unsigned level;      // the timer nesting of the task that is running
    Frames frames;
    TaskRef dated;  // tasks for poll that wait for a time of the host's clock, the earliest first
    bool has_dated; // else that list is empty

    size_t alive;   // tasks that keep the loop alive
    size_t awaited; // the refs among them
    bool endless;   // the host keeps it alive

    Clock clock;
    Profile profile;
    TaskPool *pool;
    Disturber *disturber;
} Schedule;

#define CLAMPED_LEVEL 7 // of timer nesting, from which a browser lengthens short delays
#define SCHEDULE_LISTS (TASK_QUEUES + 2)

// The pool must have room for SCHEDULE_LISTS tasks.
void schedule_init(Schedule *schedule, TaskPool *pool, const Profile *profile, ClockKind clock);

// Frees its memory and its lists, but not the tasks in them.
void schedule_destroy(Schedule *schedule);

static inline bool schedule_disturb(Schedule *schedule, Moment moment) {
    return UNLIKELY(schedule->disturber) && schedule->disturber->at(schedule, moment);
}

static inline RingKind schedule_tick_queue(const Schedule *schedule) {
    return schedule->profile.has_node_queues ? QUEUE_TICKS : QUEUE_MICROTASKS;
}

// The time from which a timer that is set now counts.
static inline Time schedule_arming_time(Schedule *schedule) {
    if (schedule->clock.kind != REAL_CLOCK) schedule_disturb(schedule, MOMENT_ARMING);
    return clock_start(&schedule->clock);
}

// Arms a timer that is loose or armed, counted from `start`. That needs timers_reserve, and room
// for one task in the pool.
void schedule_arm(Schedule *schedule, TaskRef ref, Task *task, Time start);

ALWAYS_INLINE void schedule_enqueue(Schedule *schedule, TaskRef ref, Task *task, TaskKind kind,
                                    TaskRef before) {
    task->state = TASK_QUEUED;
    list_insert(schedule->pool, before, ref, task);
    schedule->queued |= 1U << kind;
    if (kind == TASK_FRAME && schedule->frames.due == NEVER)
        frames_want(&schedule->frames, &schedule->clock, schedule->phase == PHASE_FRAME);
}

// Adds a loose task that keeps the loop alive, which may mean arming it.
ALWAYS_INLINE void schedule_add(Schedule *schedule, TaskRef ref, Task *task, TaskKind kind) {
    REQUIRE(task->state == TASK_LOOSE && task->keeps_alive);
    schedule->alive++;
    if (kind >= TASK_QUEUES || (kind == TASK_IMMEDIATE && !schedule->profile.has_node_queues))
        schedule_arm(schedule, ref, task, schedule_arming_time(schedule));
    else
        schedule_enqueue(schedule, ref, task, kind, schedule->queues[kind]);
}

// Puts a task ahead of the others of its queue, in the phase that is running if that is its own.
// A timer has no queue, and needs the timers phase.
void schedule_add_first(Schedule *schedule, TaskRef ref);

// Takes a task out of whatever list it is in.
ALWAYS_INLINE void schedule_remove(Schedule *schedule, TaskRef ref, Task *task) {
    TaskState state = task->state;
    REQUIRE(state != TASK_PARKED && state != TASK_CLOCKED);
    task->state = TASK_LOOSE;
    if (state == TASK_ARMED) {
        if (ref == schedule->chosen) schedule->chosen = 0;
        timers_remove(&schedule->timers, task);
    } else if (state == TASK_QUEUED) {
        list_remove(schedule->pool, task);
    }
}

// Timers that stop or start together keep their order only if they are given the same `now`.
void schedule_freeze(Schedule *schedule, TaskRef ref, Time now);
void schedule_thaw(Schedule *schedule, TaskRef ref, Time now);

// Adds a task's share to the counts of what keeps the loop alive, or with -1 takes it away. Bracket
// any change of its state or of keeps_alive with the two.
static inline void schedule_count(Schedule *schedule, const Task *task, int sign) {
    if (!task->keeps_alive || task->state >= TASK_FROZEN) return;
    schedule->alive += (size_t)sign;
    if (task->kind == TASK_HOLD) schedule->awaited += (size_t)sign;
}

// Before a task is removed for good. Chromium leaves a cleared task in its queue once that is due,
// where it counts among those that overtake or are overtaken.
void schedule_note_cleared(Schedule *schedule, TaskRef ref);

// Takes a task off the schedule for good. It must be no hold, and neither frozen nor parked.
ALWAYS_INLINE void schedule_drop_counted(Schedule *schedule, TaskRef ref, Task *task) {
    REQUIRE(!task->keeps_alive || (task->kind != TASK_HOLD && task->state < TASK_FROZEN));
    schedule->alive -= task->keeps_alive;
    if (task->state == TASK_LOOSE) return;
    if (UNLIKELY(schedule->profile.spares_immediates)) schedule_note_cleared(schedule, ref);
    schedule_remove(schedule, ref, task);
}

// The same, for any task.
static inline void schedule_drop(Schedule *schedule, TaskRef ref, Task *task) {
    schedule_count(schedule, task, -1);
    task->keeps_alive = false;
    schedule_drop_counted(schedule, ref, task);
}

// Whether poll must ask the driver for news from outside even while work is ready.
static inline void schedule_set_gathers(Schedule *schedule, bool gathers) {
    schedule->gathers = gathers;
}

// Whether the host keeps the loop alive.
static inline void schedule_set_endless(Schedule *schedule, bool endless) {
    schedule->endless = endless;
}

static inline void schedule_set_profile(Schedule *schedule, const Profile *profile) {
    schedule->profile = *profile;
}

static inline void schedule_set_disturber(Schedule *schedule, Disturber *disturber) {
    schedule->disturber = disturber;
}

// Keeps a task that has just been queued for poll back until the host's clock shows the time that
// the host has reached, so that it has the same place among the timers at any frame rate.
void schedule_date(Schedule *schedule, TaskRef ref);

// Moves the tasks of the poll phase, from `from` on, to the front of the next turn's.
void schedule_put_off(Schedule *schedule, TaskRef from);

#endif
