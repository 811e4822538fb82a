// Converts between the loop's time and a scope's, and runs the timers of scopes that have a clock.
#include "bind/work/timing.h"

static Time to_time(double time) { return time < (double)END_OF_TIME ? (Time)time : END_OF_TIME; }

static Time own_time(const Scope *scope, Time parent_time) {
    if (parent_time <= scope->parent_mark) return scope->own_mark;
    Time passed = parent_time - scope->parent_mark;
    if (scope_rate(scope) != 1) passed = to_time((double)passed * scope_rate(scope) + 0.5);
    return time_min(scope->own_mark + passed, END_OF_TIME);
}

// Whether one of the clock's timers has run in this timers phase, and so fixes the time it shows.
static bool is_pinned(const ScopeClock *clock) {
    const Schedule *schedule = &clock->scope->loop->schedule;
    return clock->pinned_turn == schedule->turn && schedule->phase == PHASE_TIMERS;
}

// The loop's time moves in milliseconds, each of which may hold many of a fast scope's deadlines.
// So that its intervals do not drift, its time stops at each, but falls no further behind than
// the time that this returns.
static Time lag_limit(const Scope *scope, Time time) {
    return time - to_time(scope_speed(scope) * MILLISECOND);
}

Time scope_now(Scope *scope, Time now) {
    if (!scope->parent) return now;
    Time time = own_time(scope, scope_now(scope->parent, now));
    ScopeClock *clock = scope->own_clock;
    if (!clock) return time;
    if (scope->anchor && is_pinned(clock) && clock->pinned < time)
        time = clock->pinned > lag_limit(scope, time) ? clock->pinned : lag_limit(scope, time);
    if (time > clock->shown) clock->shown = time;
    return clock->shown;
}

double scope_speed(const Scope *scope) {
    double speed = 1;
    for (const ScopeClock *clock = scope->clock; clock; clock = clock->scope->parent->clock)
        speed *= clock->scope->speed;
    return speed;
}

void scope_mark_time(Scope *scope, Time now) {
    Time parent_time = scope_now(scope->parent, now);
    scope->own_mark = scope_now(scope, now);
    scope->parent_mark = parent_time;
}

static Time time_left(Time deadline, Time now) {
    return deadline == NEVER ? NEVER : deadline > now ? deadline - now : 0;
}

void clock_count_alive(Runtime *rt, ScopeClock *clock, int change) {
    clock->alive += (size_t)change;
    if (task_of(rt, clock->alarm)->state != TASK_LOOSE)
        task_set_keeps_alive(rt, clock->alarm, clock->alive > 0);
}

void timer_leave_clock(Runtime *rt, TaskRef ref) {
    Task *task = task_of(rt, ref);
    ScopeClock *clock = task_scope(rt, ref)->clock;
    timers_remove(&clock->timers, task);
    task->state = TASK_FROZEN;
    clock_count_alive(rt, clock, -(int)task->keeps_alive);
}

void timer_stop(Runtime *rt, TaskRef ref, Time now) {
    Task *task = task_of(rt, ref);
    Scope *scope = task_scope(rt, ref);
    if (task->state == TASK_CLOCKED) {
        timer_leave_clock(rt, ref);
        task->deadline = time_left(task->deadline, scope_now(scope->clock->scope, now));
    } else if (task->state != TASK_FROZEN) {
        if (task->state != TASK_ARMED) task->deadline = 0;
        schedule_freeze(&scope->loop->schedule, ref, now);
    }
}

// A browser's immediate is a timer, but does not wait for any time.
static ScopeClock *clock_of(Runtime *rt, TaskRef ref) {
    return is_timer_kind(task_of(rt, ref)->kind) ? task_scope(rt, ref)->clock : NULL;
}

// A pause of a scope that has a clock, or of one around that, stops the clock's alarm instead.
bool timer_must_stay_frozen(Runtime *rt, TaskRef ref) {
    const Scope *scope = task_scope(rt, ref);
    return scope->paused_by &&
           (!scope->clock ||
            (clock_of(rt, ref) && scope->paused_by->depth > scope->clock->scope->depth));
}

// A group's timers fire in the order of adding, so they must have had the same time left, to the
// microsecond. Only years ahead does that not fit in a delay's bits.
static int64_t group_for(Time left) {
    const int64_t exact = DELAY_NEVER / 2;
    return left < exact ? left : exact + (left >> 16);
}

void timer_start(Runtime *rt, TaskRef ref, Time now) {
    Task *task = task_of(rt, ref);
    ScopeClock *clock = clock_of(rt, ref);
    REQUIRE(task->state == TASK_FROZEN);
    if (timer_must_stay_frozen(rt, ref)) return;
    if (!clock) {
        schedule_thaw(&task_scope(rt, ref)->loop->schedule, ref, now);
        return;
    }
    int64_t group = group_for(task->deadline);
    task->deadline = time_add(scope_now(clock->scope, now), task->deadline);
    task->state = TASK_CLOCKED;
    timers_add(&clock->timers, ref, task, group);
    clock_count_alive(rt, clock, task->keeps_alive);
    if (task->deadline <= clock->alarm_due) clock_set_alarm(rt, clock, now);
}

// How long the clock's parent takes until the clock shows `due`.
static Time parent_time_until(const ScopeClock *clock, Time due, Time now) {
    const Scope *scope = clock->scope;
    double span = ((double)(due - scope->own_mark) - 0.49) / scope_rate(scope); // own_time rounds
    if (due <= scope->own_mark) return 0;
    if (due == NEVER || !(span < (double)END_OF_TIME)) return NEVER;
    Time left = time_left(scope->parent_mark + (Time)span + 1, scope_now(scope->parent, now));
    // Simulated deadlines lie on whole milliseconds.
    bool is_whole = !scope->parent->clock && scope->loop->schedule.clock.kind != REAL_CLOCK;
    return is_whole ? time_floor(time_add(left, MILLISECOND - 1)) : left;
}

// The clock's earliest timer, or 0 if it has none or is paused.
static TaskRef first_timer(ScopeClock *clock) {
    const TimerGroup *group = timers_earliest(&clock->timers, -1);
    return group && !clock->scope->paused ? list_first(clock->timers.pool, group->list) : 0;
}

void clock_set_alarm(Runtime *rt, ScopeClock *clock, Time now) {
    Task *alarm = task_of(rt, clock->alarm);
    if (alarm->state == TASK_QUEUED) return; // it is about to look again
    timer_stop(rt, clock->alarm, now);
    TaskRef first = first_timer(clock);
    clock->alarm_due = first ? task_of(rt, first)->deadline : NEVER;
    alarm->keeps_alive = first && clock->alive;
    if (!first) {
        alarm->state = TASK_LOOSE;
        return;
    }
    alarm->deadline = parent_time_until(clock, clock->alarm_due, now);
    timer_start(rt, clock->alarm, now);
}

Time timer_due(Runtime *rt, TaskRef ref, Time now) {
    const Task *task = task_of(rt, ref);
    if (task->state == TASK_ARMED) return task->deadline;
    Scope *scope = task_scope(rt, ref);
    if (task->state != TASK_CLOCKED || scope->paused_by) return NEVER;
    Time due = task->deadline;
    for (const ScopeClock *clock = scope->clock; clock; clock = clock->scope->parent->clock) {
        const ScopeClock *outer = clock->scope->parent->clock;
        due = time_add(outer ? scope_now(outer->scope, now) : now,
                       parent_time_until(clock, due, now));
    }
    return due;
}

bool clock_add_alarm(Runtime *rt, lua_State *L, ScopeClock *clock, Scope *parent) {
    lua_pushvalue(L, -1);
    clock->alarm = task_new_quietly(rt, L, parent, TASK_TIMEOUT, ACTION_ALARM);
    clock->alarm_due = NEVER;
    if (clock->alarm) task_set_idle(rt, clock->alarm, true);
    return clock->alarm != 0;
}

void clock_release(Runtime *rt, ScopeClock *clock) {
    REQUIRE(!clock->timers.count);
    task_drop(rt, clock->alarm);
    clock->alarm = 0;
    timers_destroy(&clock->timers);
}

bool clocks_reserve(const Scope *scope) {
    for (ScopeClock *clock = scope->clock; clock; clock = clock->scope->parent->clock)
        if (!timers_reserve(&clock->timers)) return false;
    return true;
}

// How far the scope's time has come in this timers phase. Reading the real clock instead, a fast
// interval could keep the phase from ending.
static Time time_reached(const Scope *scope, bool minds_pin) {
    const Schedule *schedule = &scope->loop->schedule;
    if (!scope->parent)
        return schedule->clock.kind == REAL_CLOCK ? schedule->phase_time
                                                  : time_floor(schedule->phase_time);
    Time time = own_time(scope, time_reached(scope->parent, true));
    const ScopeClock *clock = scope->own_clock;
    return minds_pin && clock && is_pinned(clock) ? time_min(time, clock->pinned) : time;
}

TaskRef clock_ring(Runtime *rt, lua_State *L, TaskRef alarm) {
    Scope *scope = anchored_scope(rt, alarm);
    ScopeClock *clock = scope->own_clock;
    Schedule *schedule = &scope->loop->schedule;
    schedule_add_first(schedule, alarm); // to look again, after this timer or this allocation
    TaskRef ref = scope->paused_by ? 0 : first_timer(clock);
    Time reached = time_reached(scope, false);
    Task *timer = ref ? task_of(rt, ref) : NULL;
    if (timer && timer->deadline <= reached) {
        clock->pinned = timer->deadline > lag_limit(scope, reached) ? timer->deadline
                                                                    : lag_limit(scope, reached);
        clock->pinned_turn = schedule->turn;
        timer_leave_clock(rt, ref);
        timer->state = TASK_LOOSE;
        timer->deadline = clock_start(&schedule->clock); // an interval's grid counts from it
        schedule_count(schedule, timer, 1);
        schedule_note_running(schedule, timer);
        return ref;
    }
    if (rt->tasks.room < room_for_task(scope)) {
        tasks_make_room(rt, L, room_for_task(scope));
        return 0;
    }
    if (!task_reserve_quietly(rt, scope)) raise_no_memory(L);
    schedule_remove(schedule, alarm, task_of(rt, alarm));
    clock->pinned_turn = 0;
    clock_set_alarm(rt, clock, clock_start(&schedule->clock));
    return 0;
}
