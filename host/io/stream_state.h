// What the workings of a stream (stream.c) and its Lua methods (stream_methods.c) share.
#ifndef IO_STREAM_STATE_H
#define IO_STREAM_STATE_H

#include "io/stream.h"

#include <sys/queue.h>

typedef enum read_mode { READ_CHUNK, READ_LINE, READ_ALL } read_mode;

TAILQ_HEAD(requests, request);

typedef struct stream {
    job job;
    int fd, flags;
    uv_poll_t *poll; // NULL for a file
    int watched;     // the events that `poll` was started with
    struct transfer *transfer;
    struct requests reads, writes, closes;
    bytes input, output;
    size_t scanned;          // this much of the input has no newline
    uint64_t accepted, sent; // bytes, since it was opened
    int read_error;          // UV_EOF at the end
    int write_error;         // refuses new writes
    bool ending;             // shutdown waits for the output
    bool closing, closed, collected, keeps_alive;
} stream;

// One call of a method. Whatever is in a queue still waits; the others have their result.
typedef struct request {
    job job;
    stream *stream;
    struct requests *queue;
    TAILQ_ENTRY(request) link;
    read_mode mode;
    uint64_t extent; // of a line, its limit; of a write, `sent` when it is done
} request;

// Makes a stream as stream_push does, and stores a reference to it in `slot`.
void stream_new(lua_State *L, backend *io, int *fd, int flags, job **slot);

// Pushes the next line if it has arrived already, and no read waits for it.
bool stream_take_line(lua_State *L, stream *s, uint64_t limit);

// Each pushes a promise.
void stream_read(lua_State *L, stream *s, read_mode mode, uint64_t limit);
void stream_write(lua_State *L, stream *s, const char *data, size_t size, bool is_last);
void stream_request_close(lua_State *L, stream *s);

#endif
