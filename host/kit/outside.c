#include "kit/outside.h"

#include "bind/work/work.h"
#include "core/phases.h"
#include "port/system.h"

#define GRACE (250 * MILLISECOND)

typedef struct IdleCount {
    Runtime *rt;
    const Schedule *schedule;
    size_t idle;
} IdleCount;

static bool can_poll(const Runtime *rt) { return rt->host.has_backend && !rt->closed; }

static void count_idle(void *user, lh_id id) {
    IdleCount *count = user;
    TaskRef ref = task_find(count->rt, id);
    if (!ref || &task_scope(count->rt, ref)->loop->schedule != count->schedule) return;
    const Task *task = task_of(count->rt, ref);
    count->idle += task->kind == TASK_HOLD && task->keeps_alive;
}

size_t outside_count_busy(const Schedule *schedule) {
    Runtime *rt = outside_of(schedule)->rt;
    IdleCount count = {rt, schedule, 0};
    if (schedule->awaited && can_poll(rt) && rt->host.backend.list_idle)
        rt->host.backend.list_idle(rt->host.backend.data, count_idle, &count);
    Carrier *carrier = outside_of(schedule)->carrier;
    if (schedule->awaited && carrier) carrier->list_idle(carrier, count_idle, &count);
    return schedule->awaited > count.idle ? schedule->awaited - count.idle : 0;
}

size_t outside_count_results(const Schedule *schedule) {
    size_t count = 0;
    TaskRef list = schedule->queues[TASK_POLL];
    for (TaskRef ref = list; (ref = task_at(schedule->pool, ref)->next) != list;)
        count += task_at(schedule->pool, ref)->source >= 0;
    return count;
}

size_t outside_count_known(const Schedule *schedule) {
    size_t count = 0;
    TaskRef lists[] = {schedule->queues[TASK_PENDING], schedule->queues[TASK_CLOSE]};
    for (int i = 0; i < 2; i++)
        for (TaskRef ref = lists[i]; (ref = task_at(schedule->pool, ref)->next) != lists[i];)
            count++;
    return count;
}

bool outside_carry(Schedule *schedule, bool is_poll) {
    Outside *outside = outside_of(schedule);
    return outside->carrier && can_poll(outside->rt) &&
           outside->carrier->carry(outside->carrier, outside->rt, is_poll);
}

void outside_give_up(Schedule *schedule) {
    Outside *outside = outside_of(schedule);
    outside->is_deadlocked = true;
    current_loop(outside->rt)->sleep_left = 0;
}

// What did not end in time before, such as a child that runs on, is not waited for again.
void outside_renew_grace(Schedule *schedule) {
    Outside *outside = outside_of(schedule);
    if (outside->gave_up != outside_count_busy(schedule)) outside->gave_up = 0;
    outside->grace = outside->gave_up ? 0 : GRACE;
}

static void wait_for_flight(Outside *outside, Schedule *schedule) {
    // Before the first turn, a result that has come does not make the schedule ready.
    for (size_t busy; can_poll(outside->rt) && !schedule_is_ready(schedule) &&
                      !outside_count_results(schedule) && (busy = outside_count_busy(schedule));) {
        if (outside->grace <= 0) {
            outside->gave_up = busy;
            return;
        }
        Time start = system_time();
        host_poll(outside->rt, outside->grace);
        outside->grace -= system_time() - start;
    }
    // A long talk over a socket is no spinning, which the clock would hurry past.
    if (outside_count_results(schedule)) schedule->busy_turns = 0;
}

void outside_settle(Schedule *schedule) {
    Outside *outside = outside_of(schedule);
    Clock *clock = &schedule->clock;
    // A long talk in memory is no spinning either.
    if (outside_carry(schedule, true)) schedule->busy_turns = 0;
    if (!schedule->awaited || clock->kind == REAL_CLOCK || schedule->profile.is_v1 ||
        !can_poll(outside->rt))
        return;
    host_poll(outside->rt, 0);
    if (clock->kind == HOST_CLOCK) {
        wait_for_flight(outside, schedule);
    } else if (!schedule_is_ready(schedule) && !outside_count_busy(schedule)) {
        clock_approach(clock, schedule_deadline(schedule), false);
    }
}

static bool disturb(Schedule *schedule, Moment moment) {
    if (moment == MOMENT_GATHER) outside_settle(schedule);
    return false;
}

Outside outside_make(Runtime *rt) { return (Outside){.disturber = {.at = disturb}, .rt = rt}; }
