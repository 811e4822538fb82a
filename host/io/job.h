// A job is the C side of one promise or hold: an operation in flight, a stream, a server.
//
// It can end from four sides, in any order: by itself, with its scope, with the loop, or with the
// Lua object that stands for it. So it is counted, and its two clean-ups each run exactly once.
#ifndef IO_JOB_H
#define IO_JOB_H

#include "io/backend.h"

typedef struct IoJob IoJob;

typedef struct IoJobType {
    const char *what; // as loophost.pending() shows it
    size_t size;      // of the struct that starts with the job
    bool is_hold;     // else a promise

    // All are optional.
    void (*run)(lua_State *L, IoJob *job); // the task that job_queue queues
    void (*cancel)(IoJob *job);  // follows `stop` when the scope or a time-out ended the job
    void (*stop)(IoJob *job);    // the id is spent; must not call Lua or the loop
    void (*destroy)(IoJob *job); // the last reference is gone; likewise
    void (*collect)(IoJob *job); // its Lua object is garbage

    // Instead of `cancel`, for work that takes time to end. A stop or a time-out asks for that, and
    // is over when the job has ended itself. `cause` is such as "the group at a.lua:3", or NULL.
    void (*wind_up)(IoJob *job, const char *cause);
    bool ends_at_once;      // a stop does not wait for it, unless it calls lh_set_lingering itself
    bool outlasts_timeouts; // only a stop asks it

    const lh_request *request; // of a promise that keeps nothing alive while it is unwanted
} IoJobType;

struct IoJob {
    Backend *io;
    const IoJobType *type;
    lh_id id;     // 0 once it has ended
    lh_id source; // if not 0, the explorer keeps the tasks of jobs that share it in order
    int refs;     // the loop has one, as has each task, Lua object and user in C
    int anchor; // a reference in the registry, or 0; needs a `cancel`, to be let go with the scope
    int error;
    int queued; // tasks
};

// Makes a zeroed job, and pushes its promise unless it is a hold. Raises if it cannot. In a scope
// that is cancelled already, as during its clean-up, a promise is too, and the result is NULL.
void *job_new(lua_State *L, Backend *io, const IoJobType *type);

// Makes a job that has no id, and so belongs to no scope. The caller has its one reference.
void *job_new_unowned(lua_State *L, Backend *io, const IoJobType *type);

static inline void *job_ref(IoJob *job) {
    job->refs++;
    return job;
}

void job_unref(void *job);

// A `cancel` for work that can be taken back, and needs nothing more than its `stop`.
void job_abandon(IoJob *job);

// Queues the job's task, unless it is queued already or the job has ended.
void job_queue(IoJob *job, lh_queue_kind queue);

// The same, `count` times over. A task that is queued during the poll phase waits a turn, so this
// is how one job runs several callbacks in a turn, each with its checkpoint.
void job_queue_many(IoJob *job, lh_queue_kind queue, int count);

// These end the job, and may free it. Only job_clear takes a NULL `L`, if there is no anchor.
void job_clear(lua_State *L, IoJob *job);
void job_resolve(lua_State *L, IoJob *job, int count);
void job_reject(lua_State *L, IoJob *job);

// Rejects with the job's `error`. `subject`, such as a path, may be NULL.
void job_fail(lua_State *L, IoJob *job, const char *subject);

// Pushes a promise that the value on top of the stack settles, from a task on `queue`.
void settle_later(lua_State *L, Backend *io, lh_queue_kind queue, bool fulfil);

#endif
