// A stream reads only while a read waits, and a write settles only when the system has taken it:
// that is all there is to back-pressure. What can be polled is read and written on the loop's
// thread; a file goes through the thread pool, one transfer at a time.
#include "io/stream_state.h"

#include "io/files.h"
#include "io/values.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BACKLOG_LIMIT = 128 << 20,
    FILE_CHUNK = 256 << 10,
    DISCARDED_CHUNKS = 64,
};

typedef struct Transfer {
    uv_work_t work;
    int fd;
    bool writes;
    Bytes data;
    ssize_t result;
    atomic_bool abandoned;
} Transfer;

static void advance(Stream *stream, lh_queue_kind queue);
static void start_transfer(Stream *stream, bool writes);

// ---- Requests ----

static void request_stop(IoJob *job) {
    Request *request = (Request *)job;
    if (request->queue) TAILQ_REMOVE(request->queue, request, link);
    request->queue = NULL;
}

static void request_destroy(IoJob *job) {
    Request *request = (Request *)job;
    if (request->stream) job_unref(request->stream);
}

// NULL in a cancelled scope, whose clean-up can still write and close.
static Request *request_new(lua_State *L, Stream *stream, const IoJobType *type,
                            struct RequestQueue *queue) {
    Request *request = job_new(L, stream->job.io, type);
    if (!request) return NULL;
    request->stream = job_ref(&stream->job);
    // A stream's reads may overtake its writes, but not each other.
    const Request *first = TAILQ_FIRST(queue);
    request->job.source = first ? first->job.source : request->job.id;
    request->queue = queue;
    TAILQ_INSERT_TAIL(queue, request, link);
    return request;
}

static void request_finish(Request *request, int error, lh_queue_kind queue) {
    if (!request) return;
    request_stop(&request->job);
    request->job.error = error;
    job_queue(&request->job, queue);
}

static void finish_all(struct RequestQueue *waiting, int error, lh_queue_kind queue) {
    while (!TAILQ_EMPTY(waiting)) request_finish(TAILQ_FIRST(waiting), error, queue);
}

static void request_settle(lua_State *L, IoJob *job) {
    if (job->error == UV_EOF) lua_pushnil(L);
    if (job->error == 0 || job->error == UV_EOF) {
        job_resolve(L, job, job->error == UV_EOF);
        return;
    }
    push_system_error(L, job->error, job->type->what, NULL);
    if (((Request *)job)->stream->flags & STREAM_PEER) make_nonfatal(L);
    job_reject(L, job);
}

// ---- Closing ----

static void stream_stop(IoJob *job) {
    Stream *stream = (Stream *)job;
    stream->closing = stream->closed = true;
    if (job->io->loop) handle_close(stream->poll);
    stream->poll = NULL;
    if (stream->transfer)
        stream->transfer->abandoned = true;
    else if (stream->job.error == 0)
        stream->job.error = close_descriptor(&stream->fd);
    bytes_free(&stream->input);
    if (!stream->transfer) bytes_free(&stream->output); // else it is a file's, which still gets it
}

static void stream_cancel(IoJob *job) {
    Stream *stream = (Stream *)job;
    finish_all(&stream->reads, UV_ECANCELED, LH_CLOSE);
    finish_all(&stream->writes, UV_ECANCELED, LH_CLOSE);
    finish_all(&stream->closes, UV_ECANCELED, LH_CLOSE);
}

static void close_now(Stream *stream) {
    if (stream->job.id)
        job_clear(NULL, &stream->job);
    else
        stream_stop(&stream->job);
}

// Input that is left unread turns a close into a reset, which destroys what was written.
static void discard_input(const Stream *stream) {
    if (!(stream->flags & STREAM_SOCKET) || stream->read_error || stream->sent == 0) return;
    for (int i = 0; i < DISCARDED_CHUNKS; i++) {
        if (recv(stream->fd, stream->job.io->scratch, SCRATCH_SIZE, 0) < SCRATCH_SIZE) return;
    }
}

// So does input that comes after the close, to what the system has taken but not yet sent. While
// there is any, the socket stays open, and is writable only once that has gone.
static bool lingers(Stream *stream) {
    if (stream->linger == LINGER_UNKNOWN && (stream->closing || stream->ending)) {
        int unsent = 0;
        bool waits =
            stream->flags & STREAM_SOCKET && stream->sent > 0 &&
            ioctl(stream->fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0 &&
            setsockopt(stream->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int)) == 0;
        stream->linger = waits ? LINGER_WAITING : LINGER_OVER;
    }
    return stream->linger == LINGER_WAITING;
}

// A peer that is stuck in a write would never read what a close waits to send.
static bool drops_input(const Stream *stream) {
    return stream->closing && stream->flags & STREAM_SOCKET && !stream->read_error;
}

void stream_close(IoJob *job) {
    Stream *stream = (Stream *)job;
    if (!job->io->loop) return;
    stream->closing = true;
    finish_all(&stream->reads, UV_EOF, LH_CLOSE);
    advance(stream, LH_PENDING);
}

static void stream_collect(IoJob *job) {
    ((Stream *)job)->collected = true;
    if (job->io->loop) advance((Stream *)job, LH_PENDING);
}

static void give_up(lua_State *L, void *data) {
    (void)L;
    close_now(data);
    stream_cancel(data);
}

// A time-out on close gives up on a peer that takes nothing. If it was the caller's scope that was
// cancelled instead, nothing can be queued, and the stream goes on sending.
static void close_cancel(IoJob *job) {
    IoJob *stream = job_ref(&((Request *)job)->stream->job);
    lh_queue(job->io->loop, LH_TICK, (lh_callback){give_up, job_unref, stream});
}

// ---- Writing ----

static void fail_writes(Stream *stream, int error, lh_queue_kind queue) {
    stream->write_error = error;
    stream->accepted = stream->sent;
    bytes_free(&stream->output);
    finish_all(&stream->writes, error, queue);
}

// Returns how much the system took.
static size_t send_some(Stream *stream, const char *data, size_t size, lh_queue_kind queue) {
    ssize_t sent = stream->flags & STREAM_SOCKET
                       ? or_errno(send(stream->fd, data, size, MSG_NOSIGNAL))
                       : write_once(stream->fd, data, size);
    if (sent == UV_EAGAIN || sent == UV_EINTR) return 0;
    if (sent < 0)
        fail_writes(stream, (int)sent, queue);
    else
        stream->sent += (size_t)sent;
    return sent < 0 ? size : (size_t)sent;
}

// ---- Reading ----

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
    return request->mode == READ_LINE ? has_line(stream, request->extent)
                                      : request->mode == READ_CHUNK && stream->input.size;
}

// Returns how many bytes are in the scratch buffer.
static size_t receive(Stream *stream) {
    // Another program may have taken what was ready, and this descriptor would block.
    if (stream->flags & STREAM_SHARED && poll(&(struct pollfd){stream->fd, POLLIN, 0}, 1, 0) <= 0)
        return 0;
    char *scratch = stream->job.io->scratch;
    ssize_t got =
        or_errno(stream->flags & STREAM_SOCKET ? recv(stream->fd, scratch, SCRATCH_SIZE, 0)
                                               : read(stream->fd, scratch, SCRATCH_SIZE));
    if (got > 0) return (size_t)got;
    if (got != UV_EAGAIN && got != UV_EINTR) stream->read_error = got == 0 ? UV_EOF : (int)got;
    return 0;
}

// Pushes and consumes all the input, or the line that has_line found unless that is too long.
static bool take_input(lua_State *L, Stream *stream, ReadMode mode, uint64_t limit) {
    const char *data = bytes_data(&stream->input);
    size_t size = stream->input.size, used = size;
    if (mode == READ_LINE && stream->scanned < size) {
        used = stream->scanned + 1;
        size = stream->scanned - (stream->scanned > 0 && data[stream->scanned - 1] == '\r');
    }
    if (mode == READ_LINE && size > limit) return false;
    lua_pushlstring(L, data, size);
    bytes_consume(&stream->input, used);
    stream->scanned = 0;
    return true;
}

bool stream_take_line(lua_State *L, Stream *stream, uint64_t limit) {
    return TAILQ_EMPTY(&stream->reads) && !stream->closing && has_line(stream, limit) &&
           take_input(L, stream, READ_LINE, limit);
}

static void answer(lua_State *L, Stream *stream, Request *request) {
    if (take_input(L, stream, request->mode, request->extent)) {
        job_resolve(L, &request->job, 1);
        return;
    }
    lua_pushfstring(L, "EMSGSIZE: a line is longer than the limit of %I bytes",
                    (lua_Integer)request->extent);
    wrap_error(L, "EMSGSIZE");
    if (stream->flags & STREAM_PEER) make_nonfatal(L);
    job_reject(L, &request->job);
}

// Bytes leave the system and the input only here, as their read is fulfilled. So one that is
// cancelled consumes nothing.
static void read_run(lua_State *L, IoJob *job) {
    Request *request = (Request *)job;
    Stream *stream = request->stream;
    if (!request->queue) {
        request_settle(L, job);
        return;
    }
    size_t got =
        stream->poll && !stream->read_error && !has_answer(stream, request) ? receive(stream) : 0;
    if (got > 0 && request->mode == READ_CHUNK) {
        lua_pushlstring(L, job->io->scratch, got);
        job_resolve(L, job, 1);
    } else {
        if (!bytes_append(&stream->input, job->io->scratch, got)) stream->read_error = UV_ENOMEM;
        bool is_rest =
            stream->read_error == UV_EOF && (stream->input.size > 0 || request->mode == READ_ALL);
        if (has_answer(stream, request) || is_rest) {
            answer(L, stream, request);
        } else if (stream->read_error) {
            job->error = stream->read_error;
            request_settle(L, job);
        }
    }
    if (job->io->loop) advance(stream, LH_PENDING);
}

static void read_cancel(IoJob *job) { advance(((Request *)job)->stream, LH_PENDING); }

// ---- Waiting ----

static void run_transfer(uv_work_t *work) {
    Transfer *transfer = (Transfer *)work;
    transfer->result = transfer->writes ? write_all(transfer->fd, bytes_data(&transfer->data),
                                                    transfer->data.size, &transfer->abandoned)
                                        : read_some(transfer->fd, &transfer->data, FILE_CHUNK);
}

static void after_transfer(uv_work_t *work, int status) {
    (void)status;
    Transfer *transfer = (Transfer *)work;
    Stream *stream = work->data;
    stream->transfer = NULL;
    if (stream->closed || !stream->job.io->loop) {
        if (stream->output.size > 0 && transfer->result == 0) start_transfer(stream, true);
        stream_stop(&stream->job);
    } else {
        if (transfer->writes && transfer->result < 0)
            fail_writes(stream, (int)transfer->result, LH_POLL);
        else if (transfer->writes)
            stream->sent += transfer->data.size;
        else if (transfer->result <= 0)
            stream->read_error = transfer->result == 0 ? UV_EOF : (int)transfer->result;
        else if (stream->input.size == 0)
            stream->input = bytes_take(&transfer->data);
        else if (!bytes_append(&stream->input, transfer->data.memory, transfer->data.size))
            stream->read_error = UV_ENOMEM;
        advance(stream, LH_POLL);
    }
    bytes_free(&transfer->data);
    free(transfer);
    job_unref(stream);
}

static void start_transfer(Stream *stream, bool writes) {
    Transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer) {
        if (stream->closed) return;
        fail_writes(stream, UV_ENOMEM, LH_PENDING);
        finish_all(&stream->reads, UV_ENOMEM, LH_PENDING);
        return;
    }
    transfer->work.data = job_ref(&stream->job);
    transfer->fd = stream->fd;
    transfer->writes = writes;
    transfer->data = bytes_take(&stream->output);
    stream->transfer = transfer;
    uv_queue_work(&stream->job.io->uv, &transfer->work, run_transfer, after_transfer);
}

static void on_ready(uv_poll_t *handle, int status, int events);

static void watch(Stream *stream, int events) {
    if (events != stream->watched) uv_poll_start(stream->poll, events, on_ready);
    stream->watched = events;
}

static void on_ready(uv_poll_t *handle, int status, int events) {
    Stream *stream = job_ref(handle->data);
    if (status < 0) { // libuv has stopped the handle; the next call will name the error
        events = stream->watched;
        stream->watched = 0;
    }
    Request *request = TAILQ_FIRST(&stream->reads);
    if (events & UV_READABLE) {
        // The watch outlasts each read, since another usually follows, until it fires in vain.
        if (request && !request->job.queued)
            job_queue(&request->job, LH_POLL);
        else if (drops_input(stream))
            receive(stream);
        else
            watch(stream, stream->watched & ~UV_READABLE);
    }
    if (events & UV_WRITABLE) {
        if (stream->linger == LINGER_WAITING) stream->linger = LINGER_OVER;
        bytes_consume(&stream->output,
                      send_some(stream, bytes_data(&stream->output), stream->output.size, LH_POLL));
        advance(stream, LH_POLL);
    }
    job_unref(stream);
}

// Queues on `queue` the requests that have their result, and waits for what the others need.
static void advance(Stream *stream, lh_queue_kind queue) {
    if (stream->closed) return;
    Request *request;
    bool drained = stream->sent == stream->accepted && !lingers(stream);
    if (drained && stream->ending) {
        stream->ending = false;
        if (stream->flags & STREAM_SOCKET)
            shutdown(stream->fd, SHUT_WR);
        else
            stream->closing = true;
    }
    while ((request = TAILQ_FIRST(&stream->writes)) && request->extent <= stream->sent)
        request_finish(request, 0, queue);

    request = TAILQ_FIRST(&stream->reads);
    if (drained && !stream->transfer && (stream->closing || (stream->collected && !request))) {
        discard_input(stream);
        job_ref(&stream->job);
        close_now(stream);
        finish_all(&stream->closes, stream->job.error, LH_CLOSE);
        job_unref(stream);
        return;
    }
    if (request && !request->job.queued) {
        // As in Node, input that is already here does not wait for another turn.
        if (has_answer(stream, request))
            job_queue(&request->job, queue == LH_POLL ? LH_POLL : LH_MICROTASK);
        else if (stream->read_error)
            job_queue(&request->job, queue);
    }
    bool needs_input = (request && !request->job.queued) || drops_input(stream);
    if (stream->poll) {
        int readable = needs_input ? UV_READABLE : stream->watched & UV_READABLE;
        watch(stream, readable | (drained ? 0 : UV_WRITABLE));
    } else if (!stream->transfer && (needs_input || !drained)) {
        start_transfer(stream, !drained);
    }
    if (stream->keeps_alive == drained) {
        stream->keeps_alive = !drained;
        lh_set_ref(stream->job.io->loop, stream->job.id, stream->keeps_alive);
    }
}

// ---- Starting ----

#define REQUEST_TYPE(name, task, on_cancel)                                                        \
    {                                                                                              \
        .what = (name), .size = sizeof(Request), .run = (task), .cancel = (on_cancel),             \
        .stop = request_stop, .destroy = request_destroy                                           \
    }

static const IoJobType read_type = REQUEST_TYPE("read", read_run, read_cancel);
static const IoJobType write_type = REQUEST_TYPE("write", request_settle, NULL);
static const IoJobType close_type = REQUEST_TYPE("close", request_settle, close_cancel);

static const IoJobType stream_type = {.what = "stream",
                                      .size = sizeof(Stream),
                                      .is_hold = true,
                                      .cancel = stream_cancel,
                                      .stop = stream_stop,
                                      .destroy = stream_stop,
                                      .collect = stream_collect};

void stream_read(lua_State *L, Stream *stream, ReadMode mode, uint64_t limit) {
    Request *request = request_new(L, stream, &read_type, &stream->reads);
    if (!request) return;
    request->mode = mode;
    request->extent = limit;
    if (stream->closing || !(stream->flags & STREAM_READS))
        request_finish(request, UV_EBADF, LH_PENDING);
    else
        advance(stream, LH_PENDING);
}

void stream_write(lua_State *L, Stream *stream, const char *data, size_t size, bool is_last) {
    Request *request = request_new(L, stream, &write_type, &stream->writes);
    // What was refused leaves a gap, so nothing may follow it.
    if (stream->poll && stream->output.size > BACKLOG_LIMIT && size > 0)
        stream->write_error = UV_ENOBUFS;
    int refusal =
        stream->closing || !(stream->flags & STREAM_WRITES) ? UV_EBADF : stream->write_error;
    if (refusal) {
        request_finish(request, refusal, LH_PENDING);
        return;
    }
    if (stream->flags & STREAM_SHARED) fflush(stdout); // what io.write has buffered comes first
    bool is_first = stream->poll && stream->sent == stream->accepted && size > 0;
    stream->accepted += size;
    if (request) request->extent = stream->accepted;
    size_t sent = is_first ? send_some(stream, data, size, LH_PENDING) : 0;
    if (!bytes_append(&stream->output, data + sent, size - sent)) {
        stream->accepted -= size - sent;
        stream->write_error = UV_ENOMEM;
        request_finish(request, UV_ENOMEM, LH_PENDING);
    }
    if (is_last) {
        stream->ending = true;
        stream->write_error = UV_EPIPE;
    }
    advance(stream, LH_PENDING);
}

void stream_request_close(lua_State *L, Stream *stream) {
    Request *request = request_new(L, stream, &close_type, &stream->closes);
    if (stream->closed)
        request_finish(request, 0, LH_CLOSE);
    else
        stream_close(&stream->job);
}

void stream_new(lua_State *L, Backend *io, int *fd, int flags, IoJob **slot) {
    Stream *stream = flags & STREAM_UNOWNED ? job_new_unowned(L, io, &stream_type)
                                            : job_ref(job_new(L, io, &stream_type));
    *slot = &stream->job;
    stream->fd = *fd;
    *fd = -1;
    stream->flags = flags;
    TAILQ_INIT(&stream->reads);
    TAILQ_INIT(&stream->writes);
    TAILQ_INIT(&stream->closes);
    lh_set_ref(io->loop, stream->job.id, false);

    // A write to what must stay blocking is left to the thread pool.
    if (flags & STREAM_SHARED && flags & STREAM_WRITES) return;
    int mode = flags & STREAM_SHARED ? fcntl(stream->fd, F_GETFL) : -1;
    int error = handle_new_poll(io, stream->fd, stream, &stream->poll);
    if (mode >= 0) fcntl(stream->fd, F_SETFL, mode);
    if (error != UV_EPERM) stream->read_error = stream->write_error = error;
}
