// Chromium keeps tasks with and without a delay in two queues, and lets only three of the first
// kind in a row run ahead of one of the second.
#include "core/schedule.h"

#define MOST_OVERTAKEN 3

void schedule_note_cleared(Schedule *schedule, TaskRef ref) {
    const Task *task = task_at(schedule->pool, ref);
    if (task->state != TASK_ARMED) return;
    Task *next = task_at(schedule->pool, task->next);
    bool has_delay = task->delay || task->level == CLAMPED_LEVEL;
    if (next->kind == TASK_LIST) {
        if (!has_delay) schedule->cleared_at = task->deadline;
    } else if (!has_delay || next->deadline <= schedule->phase_time) {
        next->after_cleared = true;
    }
}

TaskRef schedule_find_starving(Schedule *schedule, const TimerGroup *group) {
    TaskPool *pool = schedule->pool;
    Task *due = task_at(pool, list_first(pool, group->list));
    TaskRef list = timers_group(&schedule->timers, 0);
    TaskRef first = list ? list_first(pool, list) : 0;
    Task *waiting = first ? task_at(pool, first) : NULL;
    // A round that does not return stands for a cleared task, which takes its turn and does
    // nothing.
    while (group->delay && (waiting || schedule->cleared_at >= due->deadline)) {
        if (!(waiting && waiting->joined) && schedule->overtaken++ < MOST_OVERTAKEN) {
            if (!due->after_cleared) return 0;
            due->after_cleared = false;
            continue;
        }
        schedule->overtaken = 0;
        if (!waiting)
            schedule->cleared_at = -1;
        else if (waiting->after_cleared)
            waiting->after_cleared = false;
        else
            return first;
    }
    schedule->overtaken = due->after_cleared = 0;
    return 0;
}
