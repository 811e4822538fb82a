#include "core/starvation.h"

#define MOST_OVERTAKEN 3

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
