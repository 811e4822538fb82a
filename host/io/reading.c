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

// ---- Answers that no script has seen ----

static void give_back(lua_State *L, void *data) {
    Request *request = data;
    Stream *stream = request->stream;
    if (stream->closing) return;
    size_t size, end = (size_t)request->line_end;
    const char *text = lua_tolstring(L, -1, &size);
    if (!bytes_append(&request->returned, text, size) ||
        !bytes_append(&request->returned, &"\r\n"[2 - end], end))
        stream->read_error = UV_ENOMEM;
    // They come back first to last or last to first, and so the search is short.
    List *list = &stream->returned, *place = list;
    if (list->next != list && LINKED(Request, list->previous)->extent > request->extent) {
        for (place = list->next; LINKED(Request, place)->extent < request->extent;)
            place = place->next;
    }
    list_add_before(place, &request->link);
    job_ref(&request->job);
    stream_advance(stream, LH_PENDING);
}

// Moves what came back to the end of `into`, or with NULL drops it.
static bool take_returned(Stream *stream, Bytes *into) {
    bool fits = true;
    for (Request *request; (request = request_first(&stream->returned)); job_unref(request)) {
        list_leave(&request->link);
        if (into) fits &= bytes_append(into, request->returned.memory, request->returned.size);
    }
    return fits;
}

static void restore_input(Stream *stream) {
    if (!request_first(&stream->returned)) return;
    Bytes rest = bytes_take(&stream->input);
    if (!take_returned(stream, &stream->input) ||
        !bytes_append(&stream->input, bytes_data(&rest), rest.size)) {
        bytes_free(&stream->input);
        stream->read_error = UV_ENOMEM;
    }
    bytes_free(&rest);
    stream->scanned = 0;
}

void reading_stop(Stream *stream) {
    take_returned(stream, NULL);
    bytes_free(&stream->input);
}

// ---- Answering ----

// Pushes and consumes the answer that has_answer found, or else all the input. Returns how many
// bytes ended the line, or -1, with nothing done, if that is too long.
static int take_input(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent) {
    const char *data = bytes_data(&stream->input);
    size_t size = stream->input.size, used = size;
    if (mode == READ_COUNT && extent < size) used = size = (size_t)extent;
    if (mode == READ_LINE && stream->scanned < size) {
        used = stream->scanned + 1;
        size = stream->scanned - (stream->scanned > 0 && data[stream->scanned - 1] == '\r');
    }
    if (mode == READ_LINE && size > extent) return -1;
    lua_pushlstring(L, data, size);
    bytes_consume(&stream->input, used);
    stream->scanned = 0;
    return (int)(used - size);
}

bool reading_take_line(lua_State *L, Stream *stream, uint64_t limit) {
    return !request_first(&stream->reads) && !request_first(&stream->returned) &&
           !stream->closing && stream->steps_done == stream->steps_made &&
           has_line(stream, limit) && take_input(L, stream, READ_LINE, limit) >= 0;
}

static void answer(lua_State *L, Stream *stream, Request *request) {
    request->line_end = take_input(L, stream, request->mode, request->extent);
    if (request->line_end >= 0) {
        request->extent = stream->answers++;
        job_lend(L, &request->job, give_back);
        return;
    }
    lua_pushfstring(L, "EMSGSIZE: a line is longer than the limit of %I bytes",
                    (lua_Integer)request->extent);
    wrap_error(L, "EMSGSIZE");
    request_reject(L, request);
}

// Bytes leave the input only here, and go back if the reader is cancelled before it sees them.
static void read_run(lua_State *L, IoJob *job) {
    Request *request = (Request *)job;
    Stream *stream = request->stream;
    if (!request->link.next) {
        request_settle(L, job);
        return;
    }
    restore_input(stream);
    if (stream->driver && stream->driver->catch_up)
        stream->driver->catch_up(stream, stream->source);
    bool is_rest =
        stream->read_error == UV_EOF && (stream->input.size > 0 || request->mode == READ_ALL);
    if (has_answer(stream, request) || is_rest) {
        answer(L, stream, request);
    } else if (stream->read_error) {
        job->error = stream->read_error;
        request_settle(L, job);
    }
    if (job->io->loop) stream_advance(stream, LH_PENDING);
}

static void read_cancel(IoJob *job) { stream_advance(((Request *)job)->stream, LH_PENDING); }

void reading_advance(Stream *stream, lh_queue_kind queue) {
    Request *request = request_due_read(stream);
    if (!request || request->job.queued) return;
    // As in Node, input that is already here does not wait for another turn.
    if (request_first(&stream->returned) || has_answer(stream, request))
        job_queue(&request->job, queue == LH_POLL ? LH_POLL : LH_MICROTASK);
    else if (stream->read_error)
        job_queue(&request->job, queue);
}

void reading_start(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent) {
    static const IoJobType type = REQUEST_TYPE("read", read_run, read_cancel);
    Request *request = request_new(L, stream, &type, &stream->reads);
    if (!request) return;
    request->mode = mode;
    request->extent = extent;
    if (stream->closing || !(stream->flags & STREAM_READS))
        request_finish(request, UV_EBADF, LH_PENDING);
    else
        stream_advance(stream, LH_PENDING);
}

// ---- Feeding ----

bool stream_wants_input(Stream *stream) {
    const Request *request = request_due_read(stream);
    return !stream->read_error && (request ? !request->job.queued : stream->flags & STREAM_GATHERS);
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
