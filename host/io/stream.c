// A stream reads only while a read waits, and a write settles only when the system has taken it:
// that is all there is to back-pressure. This file has its output, and its ways to end.
#include "io/batch.h"
#include "io/reading.h"
#include "io/request.h"

#include <string.h>

enum { BACKLOG_LIMIT = 128 << 20 };

// ---- Ending ----

void stream_report(Stream *stream) {
    if (stream->is_told || !stream->failure || !(stream->flags & STREAM_FILE)) return;
    stream->is_told = true;
    backend_report(stream->job.io, stream->failure, "write", stream->name.memory);
}

// Gives the descriptor back. Input that has come can still be read.
static void release(Stream *stream, bool is_abandoned) {
    const StreamDriver *driver = stream->driver;
    if (!driver) return;
    batch_send(stream);
    stream->is_cut |= stream->sent != stream->accepted;
    IoJob *owner = stream->owner;
    stream->owner = NULL;
    if (owner) stream->on_release(owner, stream, is_abandoned || stream->is_cut);
    stream->driver = NULL;
    int error = driver->release(stream, stream->source);
    if (!stream->failure && stream->flags & STREAM_WRITES) stream->failure = error;
    Backend *io = stream->job.io;
    if (--io->streams < io->fewest_streams) io->fewest_streams = io->streams;
    if (owner) job_unref(owner);
}

static void stream_stop(IoJob *job) {
    Stream *stream = (Stream *)job;
    stream->closing = stream->closed = true;
    release(stream, true);
    reading_stop(stream);
    bytes_free(&stream->output);
}

static void stream_destroy(IoJob *job) {
    Stream *stream = (Stream *)job;
    stream_stop(job);
    bytes_free(&stream->name);
    bytes_free(&stream->closer);
    bytes_free(&stream->reason);
}

static void close_now(Stream *stream) {
    if (stream->job.id)
        job_clear(NULL, &stream->job);
    else
        stream_stop(&stream->job);
}

// Gives a write its result. The poll phase may come before the next pending phase, and then must
// not get a write ahead of an earlier one. One whose batch was tried is older than all that wait.
static void finish_write(Request *request, int error, lh_queue_kind queue) {
    if (queue == LH_POLL && request->stream->prompt_writes && !request->is_batched)
        queue = LH_PENDING;
    if (queue == LH_PENDING && !request->job.queued) request_set_prompt(request, true);
    request_finish(request, error, queue);
}

// Fulfils the writes that the system has taken.
static void finish_sent(Stream *stream, lh_queue_kind queue) {
    for (Request *request;
         (request = request_first(&stream->writes)) && request->extent <= stream->sent;)
        finish_write(request, 0, queue);
}

static void reject_all(Stream *stream, int error) {
    reading_dismiss(stream, error);
    finish_sent(stream, LH_CLOSE);
    requests_finish(&stream->writes, error, LH_CLOSE);
    requests_finish(&stream->closes, error, LH_CLOSE);
}

// Whether a stop waits for what is written to it. Standard output may stall without end.
static bool is_waited_for(const Stream *stream) {
    return (stream->flags & (STREAM_FILE | STREAM_WRITES | STREAM_SHARED)) ==
           (STREAM_FILE | STREAM_WRITES);
}

// Its scope has ended. It closes at once, but its hold lasts until a file has all its output.
static void stream_wind_up(IoJob *job, const char *cause) {
    Stream *stream = (Stream *)job;
    if (cause && !stream->closing) bytes_append(&stream->closer, cause, strlen(cause) + 1);
    stream_stop(job);
    reject_all(stream, UV_ECANCELED);
    if (stream->is_alone && is_waited_for(stream))
        lh_set_ref(job->io->loop, job->id, true);
    else
        job_clear(NULL, job);
}

void stream_finish_alone(Stream *stream) {
    stream->is_alone = false;
    if (stream->job.id && stream->closed)
        job_queue(&stream->job, LH_POLL);
    else
        stream_report(stream);
}

// The task of that: a failure that nobody has heard of is the stop's.
static void stream_end_hold(lua_State *L, IoJob *job) {
    Stream *stream = (Stream *)job;
    job->error = stream->is_told ? 0 : stream->failure;
    if (job->error) {
        push_system_error(L, job->error, "write", stream->name.memory);
        stream->is_told = true;
        job_reject(L, job);
    }
    job_clear(L, job);
}

void stream_abandon(Stream *stream, int error) {
    job_ref(&stream->job);
    if (!stream->failure && error != UV_ECANCELED) stream->failure = error;
    close_now(stream);
    reject_all(stream, error);
    job_unref(stream);
}

void stream_close(Stream *stream) {
    if (!stream->job.io->loop) return;
    stream->closing = true;
    reading_dismiss(stream, UV_EOF);
    stream_advance(stream, LH_PENDING);
}

bool stream_is_closing(const Stream *stream) { return stream->closing; }

static void stream_collect(IoJob *job) {
    Stream *stream = (Stream *)job;
    stream->collected = true;
    if (job->io->loop)
        stream_advance(stream, LH_PENDING);
    else
        stream_stop(job);
}

static void give_up(lua_State *L, void *data) {
    (void)L;
    Stream *stream = data;
    stream_abandon(stream, UV_ECANCELED);
    backend_keep_polling(stream->job.io);
}

// A time-out on close gives up on a peer that takes nothing. If it was the caller's scope that was
// cancelled instead, nothing can be queued, and the stream goes on sending.
static void close_cancel(IoJob *job) {
    IoJob *stream = job_ref(&((Request *)job)->stream->job);
    lh_queue(job->io->loop, LH_TICK, (lh_callback){give_up, job_unref, stream});
}

static int ignore(lua_State *L) {
    (void)L;
    return 0;
}

// A script that has been told of a failure need not catch it a second time.
static void close_settle(lua_State *L, IoJob *job) {
    const Stream *stream = ((Request *)job)->stream;
    if (job->error && job->error == stream->failure && stream->is_told) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
        lua_getfield(L, -1, "catch");
        lua_insert(L, -2);
        lua_pushcfunction(L, ignore);
        lua_call(L, 2, 0);
    }
    request_settle(L, job);
}

void stream_request_close(lua_State *L, Stream *stream) {
    static const IoJobType type =
        REQUEST_TYPE("close", .run = close_settle, .cancel = close_cancel);
    Request *request = request_new(L, stream, &type, &stream->closes);
    if (request) {
        lua_pushvalue(L, -1);
        request->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    if (stream->closed)
        request_finish(request, stream->failure, LH_CLOSE);
    else
        stream_close(stream);
}

// ---- Writing ----

void stream_fail_writes(Stream *stream, int error, lh_queue_kind queue) {
    finish_sent(stream, queue);
    stream->write_error = stream->failure = error;
    stream->accepted = stream->sent;
    bytes_free(&stream->output);
    if (!request_first(&stream->writes) && !request_first(&stream->closes)) stream_report(stream);
    for (Request *request; (request = request_first(&stream->writes));)
        finish_write(request, error, queue);
}

// Returns how much is dealt with.
static size_t send_some(Stream *stream, const char *data, size_t size, lh_queue_kind queue) {
    if (size == 0 || !stream->driver->try_write) return 0;
    ssize_t sent = stream->driver->try_write(stream, stream->source, data, size);
    if (sent == UV_EAGAIN) return 0;
    if (sent < 0)
        stream_fail_writes(stream, (int)sent, queue);
    else
        stream->sent += (size_t)sent;
    return sent < 0 ? size : (size_t)sent;
}

void stream_flush(Stream *stream, lh_queue_kind queue) {
    Bytes *output = &stream->output;
    bytes_consume(output, send_some(stream, bytes_data(output), output->size, queue));
}

static void end_batch(Stream *stream) {
    int error = batch_send(stream);
    if (error) stream_fail_writes(stream, error, LH_PENDING);
}

void stream_send_batch(Stream *stream) {
    if (!batch_is_open(stream)) return;
    end_batch(stream);
    stream_advance(stream, LH_PENDING);
}

// Puts a write into a batch, if it closely follows another. Its task is queued as if the system had
// taken it, so that batches do not change the order.
static bool join_batch(Stream *stream, Request *request, const char *data, size_t size) {
    bool may_open = stream->has_just_written && stream->sent == stream->accepted &&
                    stream->driver && stream->driver->batches;
    if (!(may_open || batch_is_open(stream)) || !batch_add(stream, data, size)) return false;
    request->extent = stream->accepted += size;
    request->is_batched = true;
    request_set_prompt(request, true);
    job_queue(&request->job, LH_PENDING);
    if (may_open) stream_advance(stream, LH_PENDING);
    return true;
}

// The task of a write. If the system has no room for its batch, the write goes on waiting.
static void write_run(lua_State *L, IoJob *job) {
    Request *request = (Request *)job;
    request->stream->has_just_written = false;
    request_set_prompt(request, false);
    job->queued++; // it needs no other task than this one
    if (request->link.next) stream_send_batch(request->stream);
    job->queued--;
    if (!request->link.next) request_settle(L, job);
}

uint64_t stream_first_write_size(Stream *stream) {
    const Request *request = request_first(&stream->writes);
    return request ? request->extent - stream->sent : 0;
}

// What is refused leaves a gap, so nothing may follow it.
static void refuse(Stream *stream, int error) {
    stream->write_error = stream->failure = error;
    stream->is_cut = true;
}

void stream_write(lua_State *L, Stream *stream, const char *data, size_t size, bool is_last) {
    static const IoJobType plain = REQUEST_TYPE("write", .run = write_run);
    static const IoJobType lasting = REQUEST_TYPE(
        "write", .run = write_run, .wind_up = request_go_on, .outlasts_timeouts = true);
    const IoJobType *type = is_waited_for(stream) ? &lasting : &plain;
    Request *request = L ? request_new(L, stream, type, &stream->writes) : NULL;
    if (request) {
        site_find(L, &request->site);
        request->extent = UINT64_MAX; // until its bytes are accepted
    }
    bool may_batch = request && size > 0 && !stream->closing && !stream->write_error;
    if (may_batch && join_batch(stream, request, data, size)) return;
    stream_send_batch(stream);
    if (stream->closing || !(stream->flags & STREAM_WRITES)) {
        request_finish(request, UV_EBADF, LH_PENDING);
        return;
    }
    stream->has_just_written = true;
    if (!(stream->flags & STREAM_FILE) && stream->output.size > BACKLOG_LIMIT && size > 0)
        refuse(stream, UV_ENOBUFS);
    if (stream->write_error) {
        if (!stream->failure && size > 0) stream->failure = stream->write_error;
        request_finish(request, stream->write_error, LH_PENDING);
        return;
    }
    if (stream->flags & STREAM_SHARED) fflush(stdout); // what io.write has buffered comes first
    bool is_first = stream->sent == stream->accepted;
    stream->accepted += size;
    if (request) request->extent = stream->accepted;
    size_t sent = is_first ? send_some(stream, data, size, LH_PENDING) : 0;
    if (!bytes_append(&stream->output, data + sent, size - sent)) {
        stream->accepted -= size - sent;
        refuse(stream, UV_ENOMEM);
        request_finish(request, UV_ENOMEM, LH_PENDING);
    }
    if (is_last) {
        stream->ending = true;
        stream->write_error = UV_EPIPE;
    }
    stream_advance(stream, LH_PENDING);
}

// ---- Moving on ----

// Whether the system has nothing more to do for it. A file can be read on after its end.
static bool is_spent(const Stream *stream) {
    bool has_ended = stream->read_error && !(stream->flags & STREAM_FILE);
    bool has_read = !(stream->flags & STREAM_READS) || has_ended;
    bool has_written = !(stream->flags & STREAM_WRITES) || stream->write_error;
    return has_read && has_written && !stream->is_cut;
}

static void finish_closing(Stream *stream) {
    int failure = stream->failure;
    release(stream, false);
    close_now(stream);
    if (stream->failure != failure && !request_first(&stream->closes)) stream_report(stream);
    requests_finish(&stream->closes, stream->failure, LH_CLOSE);
}

static void advance(Stream *stream, lh_queue_kind queue) {
    const StreamDriver *driver = stream->driver;
    stream->closing |=
        stream->collected && !request_first(&stream->reads) && !request_first(&stream->unwanted);
    if (stream->closing) end_batch(stream);
    bool has_output = stream->sent != stream->accepted || stream->steps_done != stream->steps_made;
    bool drained = !has_output;
    if (drained && stream->ending) {
        stream->ending = false;
        if (driver && stream->flags & STREAM_SOCKET)
            driver->shutdown(stream, stream->source);
        else
            stream->closing = true;
    }
    finish_sent(stream, queue);
    if (stream->closing) {
        drained &= !(driver && driver->lingers && driver->lingers(stream, stream->source));
        if (drained) {
            finish_closing(stream);
            return;
        }
    } else if (drained && is_spent(stream)) {
        release(stream, false);
    }
    if (stream->keeps_alive == drained) {
        stream->keeps_alive = !drained;
        lh_set_ref(stream->job.io->loop, stream->job.id, stream->keeps_alive);
    }
    reading_advance(stream, queue);
    if (stream->driver && has_output && !batch_is_open(stream))
        stream->driver->write(stream, stream->source);
    if (stream->driver && stream_wants_input(stream)) stream->driver->read(stream, stream->source);
}

void stream_advance(Stream *stream, lh_queue_kind queue) {
    if (stream->closed) return;
    job_ref(&stream->job);
    advance(stream, queue);
    job_unref(stream);
}

// ---- Starting ----

Stream *stream_new(lua_State *L, Backend *io, int flags) {
    static const IoJobType type = {.what = "stream",
                                   .size = sizeof(Stream),
                                   .is_hold = true,
                                   .run = stream_end_hold,
                                   .wind_up = stream_wind_up,
                                   .ends_at_once = true,
                                   .stop = stream_stop,
                                   .destroy = stream_destroy,
                                   .collect = stream_collect};
    Stream *stream =
        flags & STREAM_UNOWNED ? job_new_unowned(L, io, &type) : job_ref(job_new(L, io, &type));
    stream->flags = flags;
    list_init(&stream->reads);
    list_init(&stream->writes);
    list_init(&stream->closes);
    list_init(&stream->unwanted);
    lh_set_ref(io->loop, stream->job.id, false);
    return stream;
}

void stream_drive(Stream *stream, const StreamDriver *driver, void *source) {
    stream->driver = driver;
    stream->source = source;
    stream->job.io->streams++;
    if (is_waited_for(stream)) lh_set_lingering(stream->job.io->loop, stream->job.id, true);
}

void stream_set_name(Stream *stream, const char *name) {
    bytes_append(&stream->name, name, strlen(name) + 1); // an error can do without it
}
