#include "io/job.h"

#include "io/values.h"

#include <string.h>

void job_unref(void *data) {
    IoJob *job = data;
    if (--job->refs > 0) return;
    if (job->type->destroy) job->type->destroy(job);
    free(job);
}

// Returns the id that the job had.
static lh_id end(lua_State *L, IoJob *job) {
    lh_id id = job->id;
    job->id = 0;
    if (id && job->type->stop) job->type->stop(job);
    if (L && job->anchor) luaL_unref(L, LUA_REGISTRYINDEX, job->anchor);
    job->anchor = 0;
    return id;
}

static void on_cancel(lua_State *L, void *data) {
    IoJob *job = data;
    Backend *io = job->io;
    if (!job->id) return;
    if (job->type->wind_up) {
        job->type->wind_up(job, lua_tostring(L, -1));
    } else {
        lh_id id = end(L, job);
        job->type->cancel(job);
        lh_clear(io->loop, id); // it is spent already, unless it lingers
    }
    backend_keep_polling(io);
}

static void on_release(void *data) {
    end(NULL, data);
    job_unref(data);
}

void job_abandon(IoJob *job) { (void)job; }

void *job_new_unowned(lua_State *L, Backend *io, const IoJobType *type) {
    backend_check(L, io);
    IoJob *job = malloc(type->size); // glibc's calloc goes past its fast cache
    if (job) {
        *job = (IoJob){.io = io, .type = type, .refs = 1};
        memset(job + 1, 0, type->size - sizeof *job);
    } else {
        luaL_error(L, "not enough memory");
    }
    return job;
}

void *job_new(lua_State *L, Backend *io, const IoJobType *type) {
    IoJob *job = job_new_unowned(L, io, type);
    bool hears_cancel = type->cancel || type->wind_up;
    lh_callback callback = {hears_cancel ? on_cancel : NULL, on_release, job_ref(job)};
    lh_id id = type->is_hold ? lh_hold(io->loop, type->what, callback)
                             : lh_promise(io->loop, L, type->what, callback);
    if (--job->refs > 0) {
        job->id = id;
        if (type->wind_up && !type->ends_at_once)
            lh_set_lingering(io->loop, id, type->outlasts_timeouts);
        if (type->request) lh_set_request(io->loop, id, type->request);
        return job;
    }
    free(job);
    if (!id) luaL_error(L, "not enough memory");
    if (type->is_hold) luaL_error(L, "cannot start a %s in a scope that is cancelled", type->what);
    return NULL;
}

static void run_task(lua_State *L, void *data) {
    IoJob *job = data;
    job->queued--;
    if (job->id) job->type->run(L, job);
}

void job_queue_many(IoJob *job, lh_queue_kind queue, int count) {
    if (job->queued || !job->id) return;
    for (int i = 0; i < count; i++) {
        lh_callback task = {run_task, job_unref, job_ref(job)};
        lh_id id = lh_queue_as(job->io->loop, job->id, queue, task);
        if (!id) return;
        job->queued++;
        if (job->source && queue == LH_POLL) lh_set_source(job->io->loop, id, job->source);
    }
}

void job_queue(IoJob *job, lh_queue_kind queue) { job_queue_many(job, queue, 1); }

void job_clear(lua_State *L, IoJob *job) {
    if (job->id) lh_clear(job->io->loop, end(L, job));
}

void job_resolve(lua_State *L, IoJob *job, int count) {
    if (job->id) lh_resolve(job->io->loop, L, end(L, job), count);
}

void job_reject(lua_State *L, IoJob *job) {
    if (job->id) lh_reject(job->io->loop, L, end(L, job));
}

void job_fail(lua_State *L, IoJob *job, const char *subject) {
    push_system_error(L, job->error, job->type->what, subject);
    job_reject(L, job);
}

static void deliver_result(lua_State *L, IoJob *job) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    if (job->error)
        job_reject(L, job);
    else
        job_resolve(L, job, 1);
}

static const IoJobType result_type = {
    .what = "I/O result", .size = sizeof(IoJob), .run = deliver_result, .cancel = job_abandon};

void settle_later(lua_State *L, Backend *io, lh_queue_kind queue, bool fulfil) {
    IoJob *job = job_new(L, io, &result_type);
    if (!job) return;
    job->error = !fulfil;
    job_queue(job, queue);
    lua_pushvalue(L, -2);
    job->anchor = luaL_ref(L, LUA_REGISTRYINDEX);
}
