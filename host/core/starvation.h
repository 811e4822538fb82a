// Chromium keeps tasks with and without a delay in two queues, and lets only three of the first
// kind in a row run ahead of one of the second.
#ifndef CORE_STARVATION_H
#define CORE_STARVATION_H

#include "core/schedule.h"

// The task with no delay that must run before the first timer of `group`, which is due; or 0.
TaskRef schedule_find_starving(Schedule *schedule, const TimerGroup *group);

#endif
