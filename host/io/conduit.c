#include "io/conduit.h"

#include "io/network.h"
#include "io/stream_state.h"
#include "port/descriptor.h"

#include <string.h>

enum {
    PATIENCE_MS = 30000, // of a socket that is closing, with a peer that takes nothing
    HURRIED_PATIENCE_MS = 400,
    LONGEST_LOOK_MS = 50,
    LARGEST_PIECE = 64 << 10,
};

typedef struct Conduit {
    AnyStream uv; // its `data` is the stream, or NULL once that has let go
    bool reading, writing;
    bool was_full;  // the last read filled its buffer, so libuv tries another at once
    bool was_short; // it did not, and libuv has not asked for a buffer since
    bool is_bulk;   // input goes straight to the stream's own memory
    bool has_news;  // it has fed the stream, whose read has not yet run
    uv_timer_t *patience;
    uint64_t progress, progress_time;
} Conduit;

// ---- Reading ----

// A peer that is stuck in a write would never read what a close waits to send.
static bool drops_input(const Stream *stream) {
    return stream->closing && stream->flags & STREAM_SOCKET && !stream->read_error;
}

// With no buffer, libuv reads nothing, and says UV_ENOBUFS.
static void on_space(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    Conduit *conduit = (Conduit *)handle;
    Stream *stream = handle->data;
    conduit->was_short = false;
    char *space = stream->job.io->scratch;
    if (stream_wants_input(stream) && conduit->is_bulk)
        space = bytes_reserve(&stream->input, SCRATCH_SIZE);
    bool is_wanted = (stream_wants_input(stream) || drops_input(stream)) &&
                     !(stream->flags & STREAM_SHARED && pipe_is_empty(&conduit->uv));
    *buffer = uv_buf_init(space ? space : stream->job.io->scratch, is_wanted ? SCRATCH_SIZE : 0);
}

static void start_reading(Stream *stream, void *source);

static void stop_reading(Conduit *conduit) {
    uv_read_stop(&conduit->uv.stream);
    conduit->reading = false;
}

static void end_input(Stream *stream, int error) {
    // The system tells of a reset once, and a write may have been the one to hear.
    if (error == UV_EOF && stream->write_error == UV_ECONNRESET) error = UV_ECONNRESET;
    if (error != UV_EOF && !stream->write_error) stream->write_error = UV_EPIPE;
    stream_end(stream, error);
}

static void on_input(uv_stream_t *handle, ssize_t size, const uv_buf_t *buffer) {
    Conduit *conduit = (Conduit *)handle;
    Stream *stream = handle->data;
    bool was_full = conduit->was_full, was_short = conduit->was_short;
    conduit->was_full = size == SCRATCH_SIZE;
    conduit->was_short = size > 0 && size < SCRATCH_SIZE;
    if (size == UV_ENOBUFS) {
        // The watch outlasts each read, since another usually follows, until it fires in vain.
        if (!was_full && !stream_wants_input(stream)) stop_reading(conduit);
    } else if (size < 0) {
        stop_reading(conduit);
        // After a short read, libuv takes any hang-up for the end, even a reset. So look again.
        if (size == UV_EOF && was_short)
            start_reading(stream, conduit);
        else
            end_input(stream, (int)size);
    } else if (size > 0 && !stream->closing) {
        if (buffer->base != stream->job.io->scratch)
            stream->input.size += (size_t)size;
        else if (!bytes_append(&stream->input, buffer->base, (size_t)size))
            stream->read_error = UV_ENOMEM;
        conduit->is_bulk = size >= SCRATCH_SIZE / 4;
        conduit->has_news = true;
        stream_fed(stream, true);
    }
}

static void start_reading(Stream *stream, void *source) {
    Conduit *conduit = source;
    if (conduit->reading) return;
    int error = uv_read_start(&conduit->uv.stream, on_space, on_input);
    conduit->reading = error == 0;
    if (error) end_input(stream, error == UV_ENOTCONN ? UV_EOF : error);
}

// A replay key of version 1 has each read take what has arrived when its task runs.
static void catch_up(Stream *stream, void *source) {
    Conduit *conduit = source;
    Backend *io = stream->job.io;
    if (conduit->has_news && stream->input.size < SCRATCH_SIZE && lh_splits_file_calls(io->loop)) {
        size_t size = socket_try_read(&conduit->uv, io->scratch, SCRATCH_SIZE - stream->input.size);
        if (!bytes_append(&stream->input, io->scratch, size)) stream->read_error = UV_ENOMEM;
    }
    conduit->has_news = false;
}

// ---- Writing ----

static ssize_t try_write(Stream *stream, void *source, const char *data, size_t size) {
    return socket_try_write(source, stream->flags & STREAM_SOCKET, data, size);
}

typedef struct Piece {
    uv_write_t request;
    Backend *io;
    size_t size;
    char data[];
} Piece;

static void on_written(uv_write_t *request, int error) {
    Piece *piece = (Piece *)request;
    Conduit *conduit = (Conduit *)request->handle;
    Stream *stream = conduit->uv.handle.data;
    size_t size = piece->size;
    piece->io->writes--;
    free(piece);
    conduit->writing = false;
    if (!stream) return;
    if (error) {
        stream_fail_writes(stream, error == UV_EOF ? UV_EPIPE : error, LH_POLL);
    } else {
        stream->sent += size;
        bytes_consume(&stream->output, size);
        stream_flush(stream, LH_POLL);
    }
    stream_advance(stream, LH_POLL);
}

// libuv gets a small piece, and the rest is tried once that has gone. So each write settles when
// its own bytes are taken, and many small ones take one system call.
static void start_writing(Stream *stream, void *source) {
    Conduit *conduit = source;
    if (conduit->writing) return;
    size_t size = stream->output.size < LARGEST_PIECE ? stream->output.size : LARGEST_PIECE;
    uint64_t first = stream_first_write_size(stream);
    if (first > 0 && first < size) size = (size_t)first;
    Piece *piece = malloc(sizeof *piece + size);
    int error = UV_ENOMEM;
    if (piece) {
        piece->io = stream->job.io;
        piece->size = size;
        uv_buf_t buffer =
            uv_buf_init(memcpy(piece->data, bytes_data(&stream->output), size), (unsigned)size);
        int quiet = quiet_writes_begin();
        error = uv_write(&piece->request, &conduit->uv.stream, &buffer, 1, on_written);
        quiet_writes_end(quiet, true);
    }
    conduit->writing = error == 0;
    stream->job.io->writes += conduit->writing;
    if (conduit->writing) return;
    free(piece);
    stream->is_cut = true;
    stream_fail_writes(stream, error, LH_PENDING);
    stream_advance(stream, LH_PENDING);
}

static void send_end(Stream *stream, void *source) {
    if (!stream->is_cut) socket_shutdown(source);
}

// ---- Closing ----

int conduit_patience(const Stream *stream) {
    return stream->is_hurried ? HURRIED_PATIENCE_MS : PATIENCE_MS;
}

static void look_again(uv_timer_t *timer) {
    Conduit *conduit = timer->data;
    Stream *stream = conduit->uv.handle.data;
    uint64_t now = uv_now(timer->loop), progress = stream->sent - socket_unsent(&conduit->uv);
    if (progress != conduit->progress) conduit->progress_time = now;
    conduit->progress = progress;
    uint64_t idle = now - conduit->progress_time;
    uv_timer_start(timer, look_again, idle < LONGEST_LOOK_MS ? idle + 1 : LONGEST_LOOK_MS, 0);
    if (idle >= (uint64_t)conduit_patience(stream)) {
        stream->is_cut = true;
        stream_abandon(stream, UV_ETIMEDOUT);
    } else {
        stream_advance(stream, LH_POLL);
    }
}

// Input that comes after the close would reset the connection, and destroy what the system has
// taken but not yet sent. So the socket stays open while there is any, if the peer goes on taking.
static bool lingers(Stream *stream, void *source) {
    Conduit *conduit = source;
    if (!(stream->flags & STREAM_SOCKET) || stream->accepted == 0) return false;
    if (stream->sent == stream->accepted && socket_unsent(&conduit->uv) == 0) return false;
    if (drops_input(stream) && !conduit->reading)
        conduit->reading = uv_read_start(&conduit->uv.stream, on_space, on_input) == 0;
    if (!conduit->patience && (conduit->patience = timer_new(stream->job.io, conduit))) {
        uv_update_time(conduit->patience->loop);
        conduit->progress_time = uv_now(conduit->patience->loop);
        uv_timer_start(conduit->patience, look_again, 1, 0);
    }
    return conduit->patience != NULL;
}

static int release(Stream *stream, void *source) {
    Conduit *conduit = source;
    Backend *io = stream->job.io;
    if (!io->started) return 0; // the back end has closed every handle
    conduit->uv.handle.data = NULL;
    handle_close(conduit->patience);
    // A reset tells the peer that it has only a part.
    if (stream->is_cut && conduit->uv.handle.type == UV_TCP &&
        uv_tcp_close_reset(&conduit->uv.tcp, free_handle) == 0)
        return 0;
    if (stream->flags & STREAM_SOCKET && stream->sent > 0 && !stream->read_error && !stream->is_cut)
        socket_close_gently(&conduit->uv, uv_buf_init(io->scratch, SCRATCH_SIZE),
                            stream->closed ? 0 : conduit_patience(stream), &io->unfinished);
    else
        handle_close(conduit);
    return 0;
}

// ---- Starting ----

static const StreamDriver driver = {start_reading, release, try_write, start_writing,
                                    send_end,      lingers, catch_up,  TRY_WRITE_ON_ANY_THREAD};

AnyStream *conduit_new(Backend *io, uv_handle_type type) {
    Conduit *conduit = calloc(1, sizeof *conduit);
    AnyStream *any = (AnyStream *)conduit;
    if (any && type == UV_TCP) uv_tcp_init(&io->uv, &any->tcp);
    if (any && type == UV_NAMED_PIPE) uv_pipe_init(&io->uv, &any->pipe, false);
    return any;
}

Stream *conduit_push(lua_State *L, Backend *io, AnyStream **socket, int flags) {
    Stream *stream = stream_push_new(L, io, flags | STREAM_READS | STREAM_WRITES | STREAM_SOCKET);
    if (!*socket || stream->closed) { // a finalizer has closed the server, or cancelled the scope
        stream->read_error = stream->write_error = UV_ECONNABORTED;
        return stream;
    }
    (*socket)->handle.data = stream;
    stream_drive(stream, &driver, *socket);
    *socket = NULL;
    return stream;
}

int conduit_adopt(Stream *stream, uv_file fd) {
    Backend *io = stream->job.io;
    AnyStream *any = conduit_new(io, UV_UNKNOWN_HANDLE);
    int error = any ? pipe_adopt(&io->uv, any, fd, stream->flags & STREAM_SHARED) : UV_ENOMEM;
    if (!error) {
        any->handle.data = stream;
        stream_drive(stream, &driver, any);
    } else if (any && any->handle.loop) {
        handle_close(any);
    } else {
        free(any);
    }
    return error;
}

AnyStream *conduit_of(const Stream *stream) {
    return stream->driver == &driver && stream->job.io->started ? stream->source : NULL;
}

int push_address(lua_State *L, const struct sockaddr_storage *address) {
    char host[128], port[16];
    if (getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port,
                    sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return 0;
    lua_pushstring(L, host);
    lua_stringtonumber(L, port);
    return 2;
}

int conduit_push_peer(lua_State *L, const Stream *stream) {
    const AnyStream *any = conduit_of(stream);
    if (!any || !(stream->flags & STREAM_SOCKET)) return network_push_peer(L, stream);
    if (any->handle.type == UV_TCP) {
        struct sockaddr_storage address = {0};
        uv_tcp_getpeername(&any->tcp, (struct sockaddr *)&address, &(int){sizeof address});
        return push_address(L, &address);
    }
    char path[SOCKET_NAME_SIZE] = "";
    uv_pipe_getpeername(&any->pipe, path, &(size_t){sizeof path - 1});
    lua_pushstring(L, path);
    return 1;
}
