#include "io/job.h"

#include "io/values.h"

void job_unref(void *data) {
    job *j = data;
    if (--j->refs > 0) return;
    if (j->type->destroy) j->type->destroy(j);
    free(j);
}

// Returns the id that the job had.
static lh_id end(lua_State *L, job *j) {
    lh_id id = j->id;
    j->id = 0;
    if (id && j->type->stop) j->type->stop(j);
    if (L && j->anchor) luaL_unref(L, LUA_REGISTRYINDEX, j->anchor);
    j->anchor = 0;
    return id;
}

static void on_cancel(lua_State *L, void *data) {
    job *j = data;
    if (end(L, j)) j->type->cancel(j);
}

static void on_release(void *data) {
    end(NULL, data);
    job_unref(data);
}

void job_abandon(job *j) { (void)j; }

void *job_new_unowned(lua_State *L, backend *io, const job_type *type) {
    backend_check(L, io);
    job *j = calloc(1, type->size);
    if (j)
        *j = (job){.io = io, .type = type, .refs = 1};
    else
        luaL_error(L, "not enough memory");
    return j;
}

void *job_new(lua_State *L, backend *io, const job_type *type) {
    job *j = job_new_unowned(L, io, type);
    lh_callback callback = {type->cancel ? on_cancel : NULL, on_release, job_ref(j)};
    lh_id id = type->is_hold ? lh_hold(io->loop, type->what, callback)
                             : lh_promise(io->loop, L, type->what, callback);
    if (--j->refs > 0) {
        j->id = id;
        return j;
    }
    free(j);
    if (!id) luaL_error(L, "not enough memory");
    if (type->is_hold) luaL_error(L, "cannot start a %s in a scope that is cancelled", type->what);
    return NULL;
}

static void run_task(lua_State *L, void *data) {
    job *j = data;
    j->queued--;
    if (j->id) j->type->run(L, j);
}

void job_queue_many(job *j, lh_queue_kind queue, int count) {
    if (j->queued || !j->id) return;
    for (int i = 0; i < count; i++) {
        lh_callback task = {run_task, job_unref, job_ref(j)};
        lh_id id = lh_queue_as(j->io->loop, j->id, queue, task);
        if (!id) return;
        j->queued++;
        if (j->source && queue == LH_POLL) lh_set_source(j->io->loop, id, j->source);
    }
}

void job_queue(job *j, lh_queue_kind queue) { job_queue_many(j, queue, 1); }

void job_clear(lua_State *L, job *j) {
    if (j->id) lh_clear(j->io->loop, end(L, j));
}

void job_resolve(lua_State *L, job *j, int count) {
    if (j->id) lh_resolve(j->io->loop, L, end(L, j), count);
}

void job_reject(lua_State *L, job *j) {
    if (j->id) lh_reject(j->io->loop, L, end(L, j));
}

void job_fail(lua_State *L, job *j, const char *subject) {
    push_system_error(L, j->error, j->type->what, subject);
    job_reject(L, j);
}

static void deliver_result(lua_State *L, job *j) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, j->anchor);
    if (j->error)
        job_reject(L, j);
    else
        job_resolve(L, j, 1);
}

static const job_type result_type = {
    .what = "I/O result", .size = sizeof(job), .run = deliver_result, .cancel = job_abandon};

void settle_later(lua_State *L, backend *io, lh_queue_kind queue, bool fulfil) {
    job *j = job_new(L, io, &result_type);
    if (!j) return;
    j->error = !fulfil;
    job_queue(j, queue);
    lua_pushvalue(L, -2);
    j->anchor = luaL_ref(L, LUA_REGISTRYINDEX);
}
