#include "io/request.h"

#include <string.h>

static void advance_stream(lua_State *L, void *stream) {
    (void)L;
    stream_advance(stream, LH_PENDING);
}

void request_stop(IoJob *job) {
    Request *request = (Request *)job;
    Stream *stream = request->stream;
    list_leave(&request->link);
    if (request->is_prompt) request_set_prompt(request, false);
    // An unwanted read ends unheard when its promise is garbage. A stream that is garbage too, or
    // a file's step, may have waited only for that, and from here the loop can only be posted to.
    if (!request->is_unwanted || stream->closed || !job->io->loop) return;
    if (!lh_is_pending(job->io->loop, stream->job.id)) return; // the loop is being freed
    bool was_last = stream->collected && !request_first(&stream->unwanted);
    if (was_last || stream->steps_done != stream->steps_made)
        lh_post(job->io->loop, (lh_callback){advance_stream, job_unref, job_ref(&stream->job)});
}

void request_go_on(IoJob *job, const char *cause) {
    (void)cause;
    ((Request *)job)->is_stopping = true;
}

void request_destroy(IoJob *job) {
    Request *request = (Request *)job;
    Stream *stream = request->stream;
    if (!stream) return;
    if (job->error && job->error == stream->failure && !request->is_settled) stream_report(stream);
    job_unref(stream);
}

Request *request_new(lua_State *L, Stream *stream, const IoJobType *type, List *list) {
    Request *request = job_new(L, stream->job.io, type);
    if (!request) return NULL;
    request->stream = job_ref(&stream->job);
    request->steps_before = stream->steps_made;
    // A stream's reads may overtake its writes, but not each other.
    const Request *first = request_first(list);
    request->job.source = first ? first->job.source : request->job.id;
    list_add_before(list, &request->link);
    return request;
}

void request_finish(Request *request, int error, lh_queue_kind queue) {
    if (!request) return;
    list_leave(&request->link);
    request->job.error = error;
    job_queue(&request->job, queue);
}

void requests_finish(List *list, int error, lh_queue_kind queue) {
    while (request_first(list)) request_finish(request_first(list), error, queue);
}

void request_reject(lua_State *L, Request *request) {
    if (request->stream->flags & STREAM_PEER) make_nonfatal(L);
    job_reject(L, &request->job);
}

void request_settle(lua_State *L, IoJob *job) {
    Request *request = (Request *)job;
    Stream *stream = request->stream;
    request->is_settled = true;
    if (request->is_stopping && job->error == UV_ECANCELED) { // its stream has ended: no failure
        job_clear(L, job);
        return;
    }
    if (job->error == UV_EOF) lua_pushnil(L);
    if (job->error == 0 || job->error == UV_EOF) {
        job_resolve(L, job, job->error == UV_EOF);
        return;
    }
    const char *code = stream->reason.memory;
    if (code && job->error == stream->read_error) {
        lua_pushstring(L, code + strlen(code) + 1);
        wrap_error(L, code);
    } else if (job->error == UV_EBADF && stream->closing) {
        const char *closer = stream->closer.memory;
        lua_pushfstring(L, "EBADF: the stream is closed, %s%s, %s",
                        closer ? "as its scope has ended with " : "or its scope has ended",
                        closer ? closer : "", job->type->what);
        wrap_error(L, "EBADF");
    } else {
        push_system_error(L, job->error, job->type->what, stream->name.memory);
    }
    site_add_to_error(L, &request->site);
    if (job->error == stream->failure) {
        // After a time-out, the rejection would count as handled, though nobody hears of it.
        bool is_heard = !(stream->flags & STREAM_FILE) || !lh_is_forsaken(job->io->loop, job->id);
        if (!is_heard) stream_report(stream);
        stream->is_told = true;
        backend_keep_polling(job->io);
    }
    request_reject(L, request);
}
