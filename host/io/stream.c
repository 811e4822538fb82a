// A stream reads only while a read waits, and a write settles only when the system has taken it:
// that is all there is to back-pressure. What can be polled is read and written on the loop's
// thread; a file goes through the thread pool, one transfer at a time.
#include "io/stream_state.h"

#include "io/files.h"
#include "io/values.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    BACKLOG_LIMIT = 128 << 20,
    FILE_CHUNK = 256 << 10,
    DISCARDED_CHUNKS = 64,
};

typedef struct transfer {
    uv_work_t work;
    int fd;
    bool writes;
    bytes data;
    ssize_t result;
    atomic_bool abandoned;
} transfer;

static void advance(stream *s, lh_queue_kind queue);
static void start_transfer(stream *s, bool writes);

// ---- Requests ----

static void request_stop(job *j) {
    request *r = (request *)j;
    if (r->queue) TAILQ_REMOVE(r->queue, r, link);
    r->queue = NULL;
}

static void request_destroy(job *j) {
    request *r = (request *)j;
    if (r->stream) job_unref(r->stream);
}

// NULL in a cancelled scope, whose clean-up can still write and close.
static request *request_new(lua_State *L, stream *s, const job_type *type, struct requests *queue) {
    request *r = job_new(L, s->job.io, type);
    if (!r) return NULL;
    r->stream = job_ref(&s->job);
    // A stream's reads may overtake its writes, but not each other.
    const request *first = TAILQ_FIRST(queue);
    r->job.source = first ? first->job.source : r->job.id;
    r->queue = queue;
    TAILQ_INSERT_TAIL(queue, r, link);
    return r;
}

static void request_finish(request *r, int error, lh_queue_kind queue) {
    if (!r) return;
    request_stop(&r->job);
    r->job.error = error;
    job_queue(&r->job, queue);
}

static void finish_all(struct requests *waiting, int error, lh_queue_kind queue) {
    while (!TAILQ_EMPTY(waiting)) request_finish(TAILQ_FIRST(waiting), error, queue);
}

static void request_settle(lua_State *L, job *j) {
    if (j->error == UV_EOF) lua_pushnil(L);
    if (j->error == 0 || j->error == UV_EOF) {
        job_resolve(L, j, j->error == UV_EOF);
        return;
    }
    push_system_error(L, j->error, j->type->what, NULL);
    if (((request *)j)->stream->flags & STREAM_PEER) make_nonfatal(L);
    job_reject(L, j);
}

// ---- Closing ----

static void stream_stop(job *j) {
    stream *s = (stream *)j;
    s->closing = s->closed = true;
    if (j->io->loop) handle_close(s->poll);
    s->poll = NULL;
    if (s->transfer)
        s->transfer->abandoned = true;
    else if (s->job.error == 0)
        s->job.error = close_descriptor(&s->fd);
    bytes_free(&s->input);
    if (!s->transfer) bytes_free(&s->output); // else it is a file's, which still gets it
}

static void stream_cancel(job *j) {
    stream *s = (stream *)j;
    finish_all(&s->reads, UV_ECANCELED, LH_CLOSE);
    finish_all(&s->writes, UV_ECANCELED, LH_CLOSE);
    finish_all(&s->closes, UV_ECANCELED, LH_CLOSE);
}

static void close_now(stream *s) {
    if (s->job.id)
        job_clear(NULL, &s->job);
    else
        stream_stop(&s->job);
}

// Input that is left unread turns a close into a reset, which destroys what was written.
static void discard_input(const stream *s) {
    if (!(s->flags & STREAM_SOCKET) || s->read_error || s->sent == 0) return;
    for (int i = 0; i < DISCARDED_CHUNKS; i++) {
        if (recv(s->fd, s->job.io->scratch, SCRATCH_SIZE, 0) < SCRATCH_SIZE) return;
    }
}

void stream_close(job *j) {
    stream *s = (stream *)j;
    if (!j->io->loop) return;
    s->closing = true;
    finish_all(&s->reads, UV_EOF, LH_CLOSE);
    advance(s, LH_PENDING);
}

static void stream_collect(job *j) {
    ((stream *)j)->collected = true;
    if (j->io->loop) advance((stream *)j, LH_PENDING);
}

static void give_up(lua_State *L, void *data) {
    (void)L;
    close_now(data);
    stream_cancel(data);
}

// A time-out on close gives up on a peer that takes nothing. If it was the caller's scope that was
// cancelled instead, nothing can be queued, and the stream goes on sending.
static void close_cancel(job *j) {
    job *s = job_ref(&((request *)j)->stream->job);
    lh_queue(j->io->loop, LH_TICK, (lh_callback){give_up, job_unref, s});
}

// ---- Writing ----

static void fail_writes(stream *s, int error, lh_queue_kind queue) {
    s->write_error = error;
    s->accepted = s->sent;
    bytes_free(&s->output);
    finish_all(&s->writes, error, queue);
}

// Returns how much the system took.
static size_t send_some(stream *s, const char *data, size_t size, lh_queue_kind queue) {
    ssize_t sent = s->flags & STREAM_SOCKET ? or_errno(send(s->fd, data, size, MSG_NOSIGNAL))
                                            : write_once(s->fd, data, size);
    if (sent == UV_EAGAIN || sent == UV_EINTR) return 0;
    if (sent < 0)
        fail_writes(s, (int)sent, queue);
    else
        s->sent += (size_t)sent;
    return sent < 0 ? size : (size_t)sent;
}

// ---- Reading ----

// Whether the input has a whole line, or shows that the line is too long.
static bool has_line(stream *s, uint64_t limit) {
    if (s->input.size == 0) return false;
    const char *data = bytes_data(&s->input);
    const char *newline = memchr(data + s->scanned, '\n', s->input.size - s->scanned);
    s->scanned = newline ? (size_t)(newline - data) : s->input.size;
    return newline || s->scanned - 1 > limit;
}

static bool has_answer(stream *s, const request *r) {
    return r->mode == READ_LINE ? has_line(s, r->extent) : r->mode == READ_CHUNK && s->input.size;
}

// Returns how many bytes are in the scratch buffer.
static size_t receive(stream *s) {
    // Another program may have taken what was ready, and this descriptor would block.
    if (s->flags & STREAM_SHARED && poll(&(struct pollfd){s->fd, POLLIN, 0}, 1, 0) <= 0) return 0;
    char *scratch = s->job.io->scratch;
    ssize_t got = or_errno(s->flags & STREAM_SOCKET ? recv(s->fd, scratch, SCRATCH_SIZE, 0)
                                                    : read(s->fd, scratch, SCRATCH_SIZE));
    if (got > 0) return (size_t)got;
    if (got != UV_EAGAIN && got != UV_EINTR) s->read_error = got == 0 ? UV_EOF : (int)got;
    return 0;
}

// Pushes and consumes all the input, or the line that has_line found unless that is too long.
static bool take_input(lua_State *L, stream *s, read_mode mode, uint64_t limit) {
    const char *data = bytes_data(&s->input);
    size_t size = s->input.size, used = size;
    if (mode == READ_LINE && s->scanned < size) {
        used = s->scanned + 1;
        size = s->scanned - (s->scanned > 0 && data[s->scanned - 1] == '\r');
    }
    if (mode == READ_LINE && size > limit) return false;
    lua_pushlstring(L, data, size);
    bytes_consume(&s->input, used);
    s->scanned = 0;
    return true;
}

bool stream_take_line(lua_State *L, stream *s, uint64_t limit) {
    return TAILQ_EMPTY(&s->reads) && !s->closing && has_line(s, limit) &&
           take_input(L, s, READ_LINE, limit);
}

static void answer(lua_State *L, stream *s, request *r) {
    if (take_input(L, s, r->mode, r->extent)) {
        job_resolve(L, &r->job, 1);
        return;
    }
    lua_pushfstring(L, "EMSGSIZE: a line is longer than the limit of %I bytes",
                    (lua_Integer)r->extent);
    wrap_error(L, "EMSGSIZE");
    if (s->flags & STREAM_PEER) make_nonfatal(L);
    job_reject(L, &r->job);
}

// Bytes leave the system and the input only here, as their read is fulfilled. So one that is
// cancelled consumes nothing.
static void read_run(lua_State *L, job *j) {
    request *r = (request *)j;
    stream *s = r->stream;
    if (!r->queue) {
        request_settle(L, j);
        return;
    }
    size_t got = s->poll && !s->read_error && !has_answer(s, r) ? receive(s) : 0;
    if (got > 0 && r->mode == READ_CHUNK) {
        lua_pushlstring(L, j->io->scratch, got);
        job_resolve(L, j, 1);
    } else {
        if (!bytes_append(&s->input, j->io->scratch, got)) s->read_error = UV_ENOMEM;
        bool is_rest = s->read_error == UV_EOF && (s->input.size > 0 || r->mode == READ_ALL);
        if (has_answer(s, r) || is_rest) {
            answer(L, s, r);
        } else if (s->read_error) {
            j->error = s->read_error;
            request_settle(L, j);
        }
    }
    if (j->io->loop) advance(s, LH_PENDING);
}

static void read_cancel(job *j) { advance(((request *)j)->stream, LH_PENDING); }

// ---- Waiting ----

static void run_transfer(uv_work_t *work) {
    transfer *t = (transfer *)work;
    t->result = t->writes ? write_all(t->fd, bytes_data(&t->data), t->data.size, &t->abandoned)
                          : read_some(t->fd, &t->data, FILE_CHUNK);
}

static void after_transfer(uv_work_t *work, int status) {
    (void)status;
    transfer *t = (transfer *)work;
    stream *s = work->data;
    s->transfer = NULL;
    if (s->closed || !s->job.io->loop) {
        if (s->output.size > 0 && t->result == 0) start_transfer(s, true);
        stream_stop(&s->job);
    } else {
        if (t->writes && t->result < 0)
            fail_writes(s, (int)t->result, LH_POLL);
        else if (t->writes)
            s->sent += t->data.size;
        else if (t->result <= 0)
            s->read_error = t->result == 0 ? UV_EOF : (int)t->result;
        else if (s->input.size == 0)
            s->input = bytes_take(&t->data);
        else if (!bytes_append(&s->input, t->data.memory, t->data.size))
            s->read_error = UV_ENOMEM;
        advance(s, LH_POLL);
    }
    bytes_free(&t->data);
    free(t);
    job_unref(s);
}

static void start_transfer(stream *s, bool writes) {
    transfer *t = calloc(1, sizeof *t);
    if (!t) {
        if (s->closed) return;
        fail_writes(s, UV_ENOMEM, LH_PENDING);
        finish_all(&s->reads, UV_ENOMEM, LH_PENDING);
        return;
    }
    t->work.data = job_ref(&s->job);
    t->fd = s->fd;
    t->writes = writes;
    t->data = bytes_take(&s->output);
    s->transfer = t;
    uv_queue_work(&s->job.io->uv, &t->work, run_transfer, after_transfer);
}

static void on_ready(uv_poll_t *handle, int status, int events);

static void watch(stream *s, int events) {
    if (events != s->watched) uv_poll_start(s->poll, events, on_ready);
    s->watched = events;
}

static void on_ready(uv_poll_t *handle, int status, int events) {
    stream *s = job_ref(handle->data);
    if (status < 0) { // libuv has stopped the handle; the next call will name the error
        events = s->watched;
        s->watched = 0;
    }
    request *r = TAILQ_FIRST(&s->reads);
    if (events & UV_READABLE) {
        // The watch outlasts each read, since another usually follows, until it fires in vain.
        if (r && !r->job.queued)
            job_queue(&r->job, LH_POLL);
        else
            watch(s, s->watched & ~UV_READABLE);
    }
    if (events & UV_WRITABLE) {
        bytes_consume(&s->output, send_some(s, bytes_data(&s->output), s->output.size, LH_POLL));
        advance(s, LH_POLL);
    }
    job_unref(s);
}

// Queues on `queue` the requests that have their result, and waits for what the others need.
static void advance(stream *s, lh_queue_kind queue) {
    if (s->closed) return;
    request *r;
    bool drained = s->sent == s->accepted;
    if (drained && s->ending) {
        s->ending = false;
        if (s->flags & STREAM_SOCKET)
            shutdown(s->fd, SHUT_WR);
        else
            s->closing = true;
    }
    while ((r = TAILQ_FIRST(&s->writes)) && r->extent <= s->sent) request_finish(r, 0, queue);

    r = TAILQ_FIRST(&s->reads);
    if (drained && !s->transfer && (s->closing || (s->collected && !r))) {
        discard_input(s);
        job_ref(&s->job);
        close_now(s);
        finish_all(&s->closes, s->job.error, LH_CLOSE);
        job_unref(s);
        return;
    }
    if (r && !r->job.queued) {
        // As in Node, input that is already here does not wait for another turn.
        if (has_answer(s, r))
            job_queue(&r->job, queue == LH_POLL ? LH_POLL : LH_MICROTASK);
        else if (s->read_error)
            job_queue(&r->job, queue);
    }
    bool needs_input = r && !r->job.queued;
    if (s->poll) {
        int readable = needs_input ? UV_READABLE : s->watched & UV_READABLE;
        watch(s, readable | (drained ? 0 : UV_WRITABLE));
    } else if (!s->transfer && (needs_input || !drained)) {
        start_transfer(s, !drained);
    }
    if (s->keeps_alive == drained) {
        s->keeps_alive = !drained;
        lh_set_ref(s->job.io->loop, s->job.id, s->keeps_alive);
    }
}

// ---- Starting ----

#define REQUEST_TYPE(name, task, on_cancel)                                                        \
    {                                                                                              \
        .what = (name), .size = sizeof(request), .run = (task), .cancel = (on_cancel),             \
        .stop = request_stop, .destroy = request_destroy                                           \
    }

static const job_type read_type = REQUEST_TYPE("read", read_run, read_cancel);
static const job_type write_type = REQUEST_TYPE("write", request_settle, NULL);
static const job_type close_type = REQUEST_TYPE("close", request_settle, close_cancel);

static const job_type stream_type = {.what = "stream",
                                     .size = sizeof(stream),
                                     .is_hold = true,
                                     .cancel = stream_cancel,
                                     .stop = stream_stop,
                                     .destroy = stream_stop,
                                     .collect = stream_collect};

void stream_read(lua_State *L, stream *s, read_mode mode, uint64_t limit) {
    request *r = request_new(L, s, &read_type, &s->reads);
    if (!r) return;
    r->mode = mode;
    r->extent = limit;
    if (s->closing || !(s->flags & STREAM_READS))
        request_finish(r, UV_EBADF, LH_PENDING);
    else
        advance(s, LH_PENDING);
}

void stream_write(lua_State *L, stream *s, const char *data, size_t size, bool is_last) {
    request *r = request_new(L, s, &write_type, &s->writes);
    // What was refused leaves a gap, so nothing may follow it.
    if (s->poll && s->output.size > BACKLOG_LIMIT && size > 0) s->write_error = UV_ENOBUFS;
    int refusal = s->closing || !(s->flags & STREAM_WRITES) ? UV_EBADF : s->write_error;
    if (refusal) {
        request_finish(r, refusal, LH_PENDING);
        return;
    }
    bool is_first = s->poll && s->sent == s->accepted && size > 0;
    s->accepted += size;
    if (r) r->extent = s->accepted;
    size_t sent = is_first ? send_some(s, data, size, LH_PENDING) : 0;
    if (!bytes_append(&s->output, data + sent, size - sent)) {
        s->accepted -= size - sent;
        s->write_error = UV_ENOMEM;
        request_finish(r, UV_ENOMEM, LH_PENDING);
    }
    if (is_last) {
        s->ending = true;
        s->write_error = UV_EPIPE;
    }
    advance(s, LH_PENDING);
}

void stream_request_close(lua_State *L, stream *s) {
    request *r = request_new(L, s, &close_type, &s->closes);
    if (s->closed)
        request_finish(r, 0, LH_CLOSE);
    else
        stream_close(&s->job);
}

void stream_new(lua_State *L, backend *io, int *fd, int flags, job **slot) {
    stream *s = flags & STREAM_UNOWNED ? job_new_unowned(L, io, &stream_type)
                                       : job_ref(job_new(L, io, &stream_type));
    *slot = &s->job;
    s->fd = *fd;
    *fd = -1;
    s->flags = flags;
    TAILQ_INIT(&s->reads);
    TAILQ_INIT(&s->writes);
    TAILQ_INIT(&s->closes);
    lh_set_ref(io->loop, s->job.id, false);

    // A write to what must stay blocking is left to the thread pool.
    if (flags & STREAM_SHARED && flags & STREAM_WRITES) return;
    int mode = flags & STREAM_SHARED ? fcntl(s->fd, F_GETFL) : -1;
    int error = handle_new_poll(io, s->fd, s, &s->poll);
    if (mode >= 0) fcntl(s->fd, F_SETFL, mode);
    if (error != UV_EPERM) s->read_error = s->write_error = error;
}
