// Bytes leave the input only when the loop asks for them, on behalf of a read that is wanted. So a
// read that has lost a race, timed out or been cancelled has taken nothing.
#include "io/reading.h"

#include "io/request.h"
#include "io/values.h"

#include <string.h>

// Whether the input has a whole line, or shows that the line is too long.
static bool has_line(Stream *stream, uint64_t limit) {
    if (stream->input.size == 0) return false;
    const char *data = bytes_data(&stream->input);
    const char *newline =
        memchr(data + stream->scanned, '\n', stream->input.size - stream->scanned);
    stream->scanned = newline ? (size_t)(newline - data) : stream->input.size;
    return newline || stream->scanned - 1 > limit;
}

static bool has_answer(Stream *stream, const Request *request) {
    if (request->mode == READ_LINE) return has_line(stream, request->extent);
    return request->mode != READ_ALL && stream->input.size > 0 &&
           stream->input.size >= request->extent;
}

void reading_stop(Stream *stream) {
    bytes_free(&stream->input);
    stream->scanned = 0;
}

// ---- Answering ----

// Pushes and consumes the answer that has_answer found, or else all the input. Returns false,
// with nothing done, for a line that is too long.
static bool take_input(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent) {
    const char *data = bytes_data(&stream->input);
    size_t size = stream->input.size, used = size;
    if (mode == READ_COUNT && extent < size) used = size = (size_t)extent;
    if (mode == READ_LINE && stream->scanned < size) {
        used = stream->scanned + 1;
        size = stream->scanned - (stream->scanned > 0 && data[stream->scanned - 1] == '\r');
    }
    if (mode == READ_LINE && size > extent) return false;
    lua_pushlstring(L, data, size);
    bytes_consume(&stream->input, used);
    stream->scanned = 0;
    stream->answers++;
    return true;
}

bool reading_take_line(lua_State *L, Stream *stream, uint64_t limit) {
    return !request_first(&stream->reads) && !stream->closing &&
           stream->steps_done == stream->steps_made && has_line(stream, limit) &&
           take_input(L, stream, READ_LINE, limit);
}

static void catch_up(Stream *stream) {
    if (stream->driver && stream->driver->catch_up)
        stream->driver->catch_up(stream, stream->source);
}

// The loop asks for the result that was offered. An older read may have come back since.
static void read_take(lua_State *L, void *data) {
    Request *request = data;
    Stream *stream = request->stream;
    request->is_offered = false;
    if (request != request_due_read(stream)) return;
    catch_up(stream);
    bool is_rest =
        stream->read_error == UV_EOF && (stream->input.size > 0 || request->mode == READ_ALL);
    if (!has_answer(stream, request) && !is_rest) {
        request->job.error = stream->read_error;
        if (stream->read_error) request_settle(L, &request->job);
    } else if (take_input(L, stream, request->mode, request->extent)) {
        job_resolve(L, &request->job, 1);
    } else {
        lua_pushfstring(L, "EMSGSIZE: a line is longer than the limit of %I bytes",
                        (lua_Integer)request->extent);
        wrap_error(L, "EMSGSIZE");
        request_reject(L, request);
    }
    if (stream->job.io->loop) stream_advance(stream, LH_PENDING);
}

static void offer(Request *request) {
    request->is_offered = lh_offer(request->job.io->loop, request->job.id);
}

// The task of a read, which comes when the system has had news for it.
static void read_run(lua_State *L, IoJob *job) {
    Request *request = (Request *)job;
    Stream *stream = request->stream;
    if (!request->link.next) {
        if (!request->is_unwanted) request_settle(L, job);
        return;
    }
    catch_up(stream);
    // A file's step passes a read that is unwanted and, since its task runs, not just paused.
    if (request->is_unwanted && request->steps_before < stream->steps_made)
        request_finish(request, UV_ECANCELED, LH_PENDING);
    if (request == request_due_read(stream) && (has_answer(stream, request) || stream->read_error))
        offer(request);
    stream_advance(stream, LH_PENDING);
}

void reading_advance(Stream *stream, lh_queue_kind queue) {
    Request *request = request_due_read(stream);
    if (!request || request->job.queued || request->is_offered) return;
    bool has_input = has_answer(stream, request);
    if (!has_input && !stream->read_error) return;
    // As in Node, input that is already here does not wait for another turn.
    if (queue == LH_MICROTASK || (has_input && queue != LH_POLL))
        offer(request);
    else
        job_queue(&request->job, queue);
}

bool reading_precedes_step(Stream *stream) {
    for (List *link = stream->unwanted.next; link != &stream->unwanted; link = link->next) {
        Request *request = LINKED(Request, link);
        if (request->steps_before != stream->steps_done) continue;
        job_queue(&request->job, LH_PENDING);
        return true;
    }
    return request_due_read(stream) != NULL;
}

// Puts a read back among the wanted ones, in the order of the calls. They come back from first to
// last or from last to first, and so the search is short.
static void rejoin(List *reads, Request *request) {
    const Request *first = request_first(reads);
    List *place = first && first->job.id > request->job.id ? reads->next : reads;
    while (place->previous != reads && LINKED(Request, place->previous)->job.id > request->job.id)
        place = place->previous;
    list_add_before(place, &request->link);
}

static void read_on_wanted(void *data, bool is_wanted) {
    Request *request = data;
    Stream *stream = request->stream;
    request->is_offered = false;
    request->is_unwanted = !is_wanted;
    if (!request->link.next) { // it has ended, which it hears only when it is wanted
        if (is_wanted) job_queue(&request->job, LH_PENDING);
        return;
    }
    list_leave(&request->link);
    if (is_wanted)
        rejoin(&stream->reads, request);
    else
        list_add_before(&stream->unwanted, &request->link);
    stream_advance(stream, LH_PENDING);
}

static void read_cancel(IoJob *job) { stream_advance(((Request *)job)->stream, LH_PENDING); }

void reading_start(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent) {
    static const lh_request functions = {read_on_wanted, read_take};
    static const IoJobType type =
        REQUEST_TYPE("read", .run = read_run, .cancel = read_cancel, .request = &functions);
    Request *request = request_new(L, stream, &type, &stream->reads);
    if (!request) return;
    request->mode = mode;
    request->extent = extent;
    if (stream->closing || !(stream->flags & STREAM_READS))
        request_finish(request, UV_EBADF, LH_PENDING);
    else if (request == request_due_read(stream) && has_answer(stream, request))
        offer(request);
    else
        stream_advance(stream, LH_PENDING);
}

void reading_dismiss(Stream *stream, int error) {
    requests_finish(&stream->reads, error, LH_CLOSE);
    requests_finish(&stream->unwanted, error, LH_CLOSE);
}

// ---- Feeding ----

bool stream_wants_input(Stream *stream) {
    const Request *request = request_due_read(stream);
    if (stream->read_error) return false;
    return request ? !request->job.queued && !request->is_offered : stream->flags & STREAM_GATHERS;
}

void stream_fed(Stream *stream, bool wakes) {
    enum { GATHER_LIMIT = 1 << 30 };
    if (stream->flags & STREAM_GATHERS && stream->input.size > GATHER_LIMIT)
        stream->read_error = UV_ENOBUFS;
    Request *request = request_first(&stream->reads);
    if (wakes && request) job_queue(&request->job, LH_POLL);
    stream_advance(stream, LH_POLL);
}

void stream_feed(Stream *stream, const char *data, size_t size) {
    if (stream->read_error) return;
    // With no release from here, a source need not expect one in the middle of its work.
    if (!bytes_append(&stream->input, data, size)) stream->read_error = UV_ENOMEM;
    reading_advance(stream, LH_POLL);
}

void stream_end(Stream *stream, int error) {
    if (!stream->read_error) stream->read_error = error;
    stream_advance(stream, LH_POLL);
}

void stream_fail(Stream *stream, const char *code, const char *message) {
    bool is_kept = !stream->read_error && bytes_append(&stream->reason, code, strlen(code) + 1) &&
                   bytes_append(&stream->reason, message, strlen(message) + 1);
    if (!is_kept && !stream->read_error) bytes_free(&stream->reason);
    stream_end(stream, is_kept ? UV_EPROTO : UV_ENOMEM);
}
