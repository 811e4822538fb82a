#include "core/phases.h"

#include "core/starvation.h"

#define SPINNING_TURNS 32
#define KEPT_JOBS 16384

// The queues whose tasks keep poll from waiting.
#define READY_QUEUES (~(1U << TASK_FRAME))

static bool has_jobs(const Schedule *schedule, RingKind queue) {
    return ring_count(&schedule->rings[queue]) != 0;
}

ALWAYS_INLINE bool has_any_jobs(const Schedule *schedule) {
    const Ring *rings = schedule->rings;
    return ring_count(&rings[QUEUE_TICKS]) | ring_count(&rings[QUEUE_MICROTASKS]) |
           ring_count(&rings[QUEUE_AGENDA]) | ring_count(&rings[QUEUE_HANDLED]) |
           ring_count(&rings[QUEUE_REJECTIONS]);
}

static bool has_tasks(const Schedule *schedule, TaskKind kind) {
    return list_first(schedule->pool, schedule->queues[kind]) != 0;
}

static bool drain(Schedule *schedule, RingKind queue) {
    if (!has_jobs(schedule, queue)) return false;
    schedule->draining = queue;
    return true;
}

// Finds the queue whose job is next. False when the checkpoint is over.
static bool continue_checkpoint(Schedule *schedule) {
    Ring *ring = &schedule->rings[schedule->draining];
    if (UNLIKELY(ring->capacity > KEPT_JOBS) && !ring_count(ring))
        ring_release(ring, &schedule->pool->memory);
    if (!has_any_jobs(schedule)) {
        schedule->draining = QUEUE_TICKS;
        return false;
    }
    // Rejections are judged as one batch, with no tick or microtask in between.
    const Ring *rejections = &schedule->rings[QUEUE_REJECTIONS];
    if (schedule->draining == QUEUE_HANDLED) {
        if (drain(schedule, QUEUE_HANDLED)) return true;
        schedule->judged_until = rejections->added;
    }
    if (rejections->taken < schedule->judged_until) return drain(schedule, QUEUE_REJECTIONS);
    if (schedule->draining == QUEUE_MICROTASKS && drain(schedule, QUEUE_MICROTASKS)) return true;
    if (drain(schedule, QUEUE_TICKS) || drain(schedule, QUEUE_MICROTASKS)) return true;
    if (drain(schedule, QUEUE_AGENDA)) return true;
    schedule->judged_until = rejections->added;
    return drain(schedule, QUEUE_HANDLED) || drain(schedule, QUEUE_REJECTIONS);
}

ALWAYS_INLINE bool take(Schedule *schedule, TaskRef ref) {
    Task *task = schedule->taken_task = task_at(schedule->pool, ref);
    schedule->level = task->level;
    schedule->taken = ref;
    if (UNLIKELY(schedule->profile.queues_late))
        schedule->task_began = clock_start(&schedule->clock);
    schedule_remove(schedule, ref, task);
    return true;
}

// False ends the batch.
ALWAYS_INLINE bool take_from_batch(Schedule *schedule) {
    TaskRef first = list_first(schedule->pool, schedule->batch);
    if (first) return take(schedule, first);
    schedule->batch_kind = TASK_FREE;
    return false;
}

static bool take_if_due(Schedule *schedule, TaskRef list, int64_t delay) {
    TaskRef first = list_first(schedule->pool, list);
    const Task *timer = task_at(schedule->pool, first);
    if (timer->deadline > schedule->phase_time) return false;
    // A timer with no delay is due at once, but waits for the next turn, or this one might not end.
    if (delay == 0 && timer->odd_turn == (schedule->turn & 1)) return false;
    return take(schedule, first);
}

static bool take_from_group(Schedule *schedule) {
    if (schedule->chosen) return take(schedule, schedule->chosen);
    int64_t delay = schedule->group_delay;
    TaskRef list = delay < 0 ? 0 : timers_group(&schedule->timers, delay);
    if (list && take_if_due(schedule, list, delay)) return true;
    schedule->group_delay = -1;
    return false;
}

void schedule_choose_timer(Schedule *schedule) {
    TaskRef list = timers_group(&schedule->timers, schedule->group_delay);
    TaskRef first = list ? list_first(schedule->pool, list) : 0;
    if (first && schedule->group_delay &&
        task_at(schedule->pool, first)->deadline <= schedule->phase_time)
        schedule->chosen = first;
}

static bool take_timer(Schedule *schedule) {
    if (take_from_group(schedule)) return true;
    if (!timers_may_be_due(&schedule->timers, schedule->phase_time)) return false;
    bool groups = schedule->profile.groups_timers;
    const TimerGroup *group =
        timers_earliest(&schedule->timers, groups ? schedule->phase_time : -1);
    int64_t delay = group->delay;
    if (schedule->profile.spares_immediates && group->deadline <= schedule->phase_time) {
        TaskRef starving = schedule_find_starving(schedule, group);
        if (starving) return take(schedule, starving);
    }
    if (!take_if_due(schedule, group->list, delay)) return false;
    if (groups) schedule->group_delay = delay;
    return true;
}

// The phase takes the whole queue, and leaves an empty one for what its callbacks add.
ALWAYS_INLINE bool begin_batch(Schedule *schedule, Phase phase, TaskKind kind) {
    schedule->phase = phase;
    if (!(schedule->queued & 1U << kind)) return false;
    schedule->queued &= ~(1U << kind);
    TaskRef empty = schedule->batch;
    schedule->batch = schedule->queues[kind];
    schedule->queues[kind] = empty;
    schedule->batch_kind = kind;
    return true;
}

// Whether the phase has a task, which is then taken.
ALWAYS_INLINE bool begin_phase(Schedule *schedule, Phase phase, TaskKind kind) {
    return begin_batch(schedule, phase, kind) && take_from_batch(schedule);
}

ALWAYS_INLINE void begin_turn(Schedule *schedule, bool is_first) {
    Clock *clock = &schedule->clock;
    // A script that spins on the host's clock must not spend a frame's time a microsecond a turn.
    bool hurries = clock->kind == HOST_CLOCK && schedule->busy_turns >= SPINNING_TURNS;
    if (clock->kind != REAL_CLOCK) {
        clock_pass(clock, hurries ? MILLISECOND : 1);
        schedule_disturb(schedule, MOMENT_TURN);
    }
    schedule->turn++;
    schedule->first_turn = is_first;
    schedule->busy_turns += schedule->busy_turns < SPINNING_TURNS;
    schedule->phase_time = schedule->timers.count ? clock_now(clock) : -1;
    schedule->phase = PHASE_TIMERS;
}

// Whether timers that are due by `time` have yet to get their turn, as when they fell due while
// this turn was in poll. What the host has made for that time comes after them.
static bool are_timers_first(Schedule *schedule, Time time) {
    return schedule->phase_time < time && timers_may_be_due(&schedule->timers, time);
}

// The time of the first dated task, or NEVER.
static Time next_date(const Schedule *schedule) {
    TaskRef first = UNLIKELY(schedule->has_dated) ? list_first(schedule->pool, schedule->dated) : 0;
    return first ? task_at(schedule->pool, first)->deadline : NEVER;
}

// Queues the dated tasks whose time has come, but none that is later than a frame still to run.
static void release_dated(Schedule *schedule) {
    Time reached = time_min(schedule->clock.now, schedule->frames.due);
    for (Time date; (date = next_date(schedule)) <= reached && !are_timers_first(schedule, date);) {
        TaskRef ref = list_first(schedule->pool, schedule->dated);
        Task *task = task_at(schedule->pool, ref);
        list_remove(schedule->pool, task);
        task->source = 0;
        schedule_enqueue(schedule, ref, task, TASK_POLL, schedule->queues[TASK_POLL]);
    }
    schedule->has_dated = next_date(schedule) != NEVER;
}

static bool begin_frame(Schedule *schedule) {
    schedule_disturb(schedule, MOMENT_FRAME);
    if (schedule->frames.due > clock_now(&schedule->clock)) return false;
    if (schedule->frames.by_host && are_timers_first(schedule, schedule->frames.due)) return false;
    if (next_date(schedule) <= schedule->frames.due) return false;
    schedule->phase_time = clock_start(&schedule->clock);
    frames_begin(&schedule->frames, &schedule->clock);
    return begin_phase(schedule, PHASE_FRAME, TASK_FRAME);
}

static bool has_spun(const Schedule *schedule) {
    const Clock *clock = &schedule->clock;
    if (schedule->busy_turns < SPINNING_TURNS) return false;
    return clock->kind == REAL_CLOCK ? schedule->endless : clock->now >= clock->ceiling;
}

static bool is_alive(const Schedule *schedule) { return schedule->alive || schedule->endless; }

static Next rest(Schedule *schedule) {
    if (!has_tasks(schedule, TASK_FRAME)) frames_skip(&schedule->frames);
    return NEXT_IDLE;
}

// False if the first turn must wait for its timers.
static bool begin_first_turn(Schedule *schedule) {
    if (schedule_disturb(schedule, MOMENT_FIRST_TURN)) {
        begin_turn(schedule, true);
        return true;
    }
    Time span = schedule->profile.least_delay * MILLISECOND;
    if (schedule->clock.kind != REAL_CLOCK && next_date(schedule) >= schedule->clock.now + span)
        clock_pass(&schedule->clock, span);
    schedule->phase = PHASE_FIRST_WAIT;
    return false;
}

// Under a profile that batches, no checkpoint comes between the tasks of these two phases.
static Next next_of_batch(Schedule *schedule) {
    schedule->in_batch = schedule->profile.batches &&
                         (schedule->phase == PHASE_TIMERS || schedule->phase == PHASE_CHECK);
    return NEXT_TASK;
}

// Each case is what follows its phase.
static Next continue_turn(Schedule *schedule) {
    if (schedule->batch_kind != TASK_FREE && take_from_batch(schedule))
        return next_of_batch(schedule);
    schedule->level = 0;
    for (;;) {
        switch (schedule->phase) {
        case PHASE_MAIN:
            if (!is_alive(schedule)) return rest(schedule);
            if (!begin_first_turn(schedule)) return NEXT_WAIT;
            break;
        case PHASE_AT_REST:
            if (!is_alive(schedule)) return rest(schedule);
            begin_turn(schedule, true);
            break;
        case PHASE_FIRST_WAIT:
        case PHASE_WAIT: return NEXT_WAIT;
        case PHASE_CHECK:
            if (begin_phase(schedule, PHASE_CLOSE, TASK_CLOSE)) return NEXT_TASK;
            // fall through
        case PHASE_CLOSE:
            if (schedule->frames.due != NEVER && begin_frame(schedule)) return NEXT_TASK;
            // fall through
        case PHASE_FRAME:
            schedule->phase = PHASE_BETWEEN_TURNS;
            if (has_spun(schedule)) return NEXT_SPUN;
            // fall through
        case PHASE_BETWEEN_TURNS:
            schedule->phase = PHASE_AT_REST;
            if (!is_alive(schedule) && !schedule->profile.timers_end_turn) break;
            begin_turn(schedule, false);
            // fall through
        case PHASE_TIMERS:
            if (schedule->timers.count && take_timer(schedule)) return next_of_batch(schedule);
            schedule->group_delay = -1;
            schedule->phase = PHASE_AT_REST;
            if (!is_alive(schedule) && !schedule->first_turn && schedule->profile.timers_end_turn)
                break;
            if (begin_phase(schedule, PHASE_PENDING, TASK_PENDING)) return NEXT_TASK;
            // fall through
        case PHASE_PENDING:
            schedule->phase = PHASE_WAIT;
            if (schedule->gathers || !(schedule->queued & READY_QUEUES)) return NEXT_WAIT;
            if (begin_phase(schedule, PHASE_POLL, TASK_POLL)) return NEXT_TASK;
            // fall through
        case PHASE_POLL:
            if (begin_phase(schedule, PHASE_CHECK, TASK_IMMEDIATE)) return next_of_batch(schedule);
            break;
        }
    }
}

void schedule_cut_checkpoint(Schedule *schedule, bool by_tick) {
    // Node 10 calls a group of timers again and again, until its checkpoint has come to an end.
    bool retries = schedule->profile.batches && schedule->phase == PHASE_TIMERS;
    if (retries || schedule->phase == PHASE_FRAME) return;
    if (!by_tick && schedule->phase == PHASE_TIMERS) { // only the rest of its group goes first
        schedule_choose_timer(schedule);
        if (!schedule->chosen) return;
    } else if (!by_tick && schedule->phase == PHASE_CHECK) {
        // Node starts the phase again, which takes a new batch if this one is used up. Node 10
        // does so only from a phase's second error on.
        bool starts_again = !schedule->profile.batches || schedule->raised_in == schedule->turn;
        if (starts_again && !list_first(schedule->pool, schedule->batch))
            begin_batch(schedule, PHASE_CHECK, TASK_IMMEDIATE);
        schedule->raised_in = schedule->turn;
    }
    schedule->is_cut = schedule->in_batch = true;
    schedule->draining = QUEUE_TICKS;
}

static Next continue_past_checkpoint(Schedule *schedule) {
    schedule->in_batch = false;
    Next next = continue_turn(schedule);
    if (next == NEXT_TASK) schedule->is_cut = false;
    schedule->in_batch |= schedule->is_cut;
    return next;
}

Next schedule_advance(Schedule *schedule) {
    if (schedule->in_batch) {
        if (UNLIKELY(schedule->is_cut)) return continue_past_checkpoint(schedule);
        if (schedule->phase == PHASE_TIMERS ? take_from_group(schedule) : take_from_batch(schedule))
            return NEXT_TASK;
        schedule->in_batch = false;
    }
    if (continue_checkpoint(schedule)) return NEXT_MICROJOB;
    if (UNLIKELY(schedule->disturber) && schedule->disturber->next)
        return (Next)schedule->disturber->next(schedule);
    return continue_turn(schedule);
}

void schedule_restart(Schedule *schedule) {
    schedule->draining = QUEUE_TICKS;
    schedule->task_began = clock_start(&schedule->clock);
    if (schedule->is_cut) schedule->is_cut = schedule->in_batch = false;
    if (schedule->in_batch || list_first(schedule->pool, schedule->batch)) return;
    schedule->phase = PHASE_MAIN;
    schedule->group_delay = -1;
    schedule->chosen = 0;
    schedule->batch_kind = TASK_FREE;
    schedule->level = 0;
}

// The first turn starts when every timer of the least delay is due, unless the host has stopped
// its clock short of that and has a frame or an event to run.
static Time first_turn_time(const Schedule *schedule) {
    TaskRef list = timers_group(&schedule->timers, schedule->profile.least_delay);
    Time due = list ? task_at(schedule->pool, task_at(schedule->pool, list)->prev)->deadline : 0;
    bool is_wanted = schedule->frames.due != NEVER || has_tasks(schedule, TASK_POLL);
    return due > schedule->clock.ceiling && is_wanted ? 0 : time_min(due, next_date(schedule));
}

// Node's timers tick in milliseconds, so those that were set together run together. On the real
// clock, waiting up to a millisecond for the rest of a group does the same, and saves wake-ups.
static Time group_wake_time(const Schedule *schedule, const TimerGroup *group) {
    const TaskPool *pool = schedule->pool;
    const Task *list = task_at(pool, group->list), *first = task_at(pool, list->next);
    if (schedule->clock.kind != REAL_CLOCK || first->next == group->list || group->delay == 0)
        return first->deadline;
    Time latest = time_add(first->deadline, MILLISECOND);
    if (task_at(pool, first->next)->deadline > latest) return first->deadline;
    Time last = task_at(pool, list->prev)->deadline;
    return last < first->deadline ? first->deadline : time_min(last, latest);
}

Time schedule_deadline(Schedule *schedule) {
    if (schedule->phase == PHASE_FIRST_WAIT) return first_turn_time(schedule);
    const TimerGroup *group = timers_earliest(&schedule->timers, -1);
    Time by_host = time_min(schedule->frames.due, next_date(schedule));
    return time_min(group ? group_wake_time(schedule, group) : NEVER, by_host);
}

bool schedule_is_ready(const Schedule *schedule) {
    if (has_any_jobs(schedule) && !schedule->is_cut) return true;
    if (list_first(schedule->pool, schedule->batch)) return true;
    return schedule->phase != PHASE_FIRST_WAIT && (schedule->queued & READY_QUEUES) &&
           (has_tasks(schedule, TASK_IMMEDIATE) || has_tasks(schedule, TASK_POLL) ||
            has_tasks(schedule, TASK_PENDING) || has_tasks(schedule, TASK_CLOSE));
}

Time schedule_wait_time(Schedule *schedule) {
    if (!is_alive(schedule) || schedule_is_ready(schedule)) return 0;
    Time deadline = schedule_deadline(schedule), before = schedule->clock.now;
    Time wait = clock_approach(&schedule->clock, deadline, schedule->awaited != 0);
    if (wait || schedule->clock.now != before) schedule->busy_turns = 0;
    return wait;
}

bool schedule_end_wait(Schedule *schedule, Time wait_time) {
    bool is_over = wait_time == 0 || schedule_is_ready(schedule);
    if (!is_over) return false;
    if (UNLIKELY(schedule->clock.waiting_since != NEVER))
        clock_end_wait(&schedule->clock, schedule_deadline(schedule));
    if (schedule->phase == PHASE_FIRST_WAIT) {
        begin_turn(schedule, true);
        return true;
    }
    if (UNLIKELY(schedule->has_dated)) release_dated(schedule);
    if (begin_batch(schedule, PHASE_POLL, TASK_POLL)) schedule_disturb(schedule, MOMENT_POLL);
    return true;
}
