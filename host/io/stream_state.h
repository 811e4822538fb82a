// What the workings of a stream (stream.c) and its Lua methods (stream_methods.c) share.
#ifndef IO_STREAM_STATE_H
#define IO_STREAM_STATE_H

#include "io/stream.h"

#include <sys/queue.h>

typedef enum ReadMode { READ_CHUNK, READ_LINE, READ_ALL } ReadMode;

TAILQ_HEAD(RequestQueue, Request);

typedef struct Stream {
    IoJob job;
    int fd, flags;
    uv_poll_t *poll; // NULL for a file
    int watched;     // the events that `poll` was started with
    struct Transfer *transfer;
    struct RequestQueue reads, writes, closes;
    Bytes input, output;
    size_t scanned;          // this much of the input has no newline
    uint64_t accepted, sent; // bytes, since it was opened
    int read_error;          // UV_EOF at the end
    int write_error;         // refuses new writes
    enum { LINGER_UNKNOWN, LINGER_WAITING, LINGER_OVER } linger;
    bool ending; // shutdown waits for the output
    bool closing, closed, collected, keeps_alive;
} Stream;

// One call of a method. Whatever is in a queue still waits; the others have their result.
typedef struct Request {
    IoJob job;
    Stream *stream;
    struct RequestQueue *queue;
    TAILQ_ENTRY(Request) link;
    ReadMode mode;
    uint64_t extent; // of a line, its limit; of a write, `sent` when it is done
} Request;

// Makes a stream as stream_push does, and stores a reference to it in `slot`.
void stream_new(lua_State *L, Backend *io, int *fd, int flags, IoJob **slot);

// Pushes the next line if it has arrived already, and no read waits for it.
bool stream_take_line(lua_State *L, Stream *stream, uint64_t limit);

// Each pushes a promise.
void stream_read(lua_State *L, Stream *stream, ReadMode mode, uint64_t limit);
void stream_write(lua_State *L, Stream *stream, const char *data, size_t size, bool is_last);
void stream_request_close(lua_State *L, Stream *stream);

#endif
