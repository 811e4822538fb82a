// Runs jobs, each in its scope.
#ifndef BIND_RUN_JOBS_H
#define BIND_RUN_JOBS_H

#include "bind/base/runtime.h"
#include "core/phases.h"

typedef struct Runner {
    Progress progress;
    // Of the job that is running:
    Scope *scope;
    Time rearm_from; // for an interval, or NEVER
} Runner;

// Runs what the schedule says is next, until that is no job, the fuel is spent or something calls
// for attention. Returns the schedule's last answer. The stack must have only traceback_handler,
// and a job's error is raised.
Next jobs_run(Runtime *rt, lua_State *L, Runner *runner);

// After such an error: pops the failure, ends the job and reports. If this raises, it can be called
// again.
void jobs_fail(Runtime *rt, lua_State *L, Runner *runner);

// The same, where not even that can run. It cannot raise.
void jobs_give_up(Runtime *rt, lua_State *L, Runner *runner);

#endif
