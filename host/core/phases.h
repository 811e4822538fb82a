// The order in which scheduled work runs: checkpoints, and the phases of a turn.
#ifndef CORE_PHASES_H
#define CORE_PHASES_H

#include "core/schedule.h"

// What the driver must do.
typedef enum Next {
    NEXT_MICROJOB, // take one from rings[draining]
    NEXT_TASK,     // run `taken`
    NEXT_WAIT,     // call schedule_wait_time, gather what came from outside, call schedule_end_wait
    NEXT_SPUN,     // work has kept the loop busy for many turns: a good place to end a step
    NEXT_IDLE      // nothing keeps the loop alive
} Next;

// Makes the next turn a first one, as after a main script.
void schedule_restart(Schedule *schedule);

// Makes the next job the first of a checkpoint.
static inline void schedule_begin_checkpoint(Schedule *schedule) {
    schedule->draining = QUEUE_TICKS;
}

// Adds the rejections that have been queued since to the batch that is being judged.
static inline void schedule_judge_all(Schedule *schedule) {
    schedule->judged_until = schedule->rings[QUEUE_REJECTIONS].added;
}

// For a rejection that is sent on to a task: whether one of its batch has gone ahead of it.
static inline bool schedule_send_rejection(Schedule *schedule) {
    bool follows = schedule->sent_until == schedule->judged_until;
    schedule->sent_until = schedule->judged_until;
    return follows;
}

// For a timer that runs without having been taken here.
static inline void schedule_note_running(Schedule *schedule, const Task *timer) {
    schedule->level = timer->level;
}

// After a timer's callback. Node picks the group's next timer before the checkpoint, so a refresh
// from there comes too late for it.
void schedule_choose_timer(Schedule *schedule);

// Before the handlers hear of the error of a tick, a timer or an immediate.
static inline void schedule_note_error(Schedule *schedule) {
    if (schedule->profile.errors_cut) schedule->chosen = 0;
}

// After a handler has taken that error. Node goes on with the next task, and leaves the checkpoint
// for later. An immediate must be queued.
void schedule_cut_checkpoint(Schedule *schedule, bool by_tick);

// When the next timer, frame or dated task is due, or NEVER.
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
    if (goes_on && ring_count(&schedule->rings[schedule->draining])) return NEXT_MICROJOB;
    return schedule_advance(schedule);
}

#endif
