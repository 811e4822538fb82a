// The one stream type, for sockets, pipes, files, standard input and whatever C code feeds.
#ifndef IO_STREAM_H
#define IO_STREAM_H

#include "io/job.h"

typedef struct Stream Stream; // starts with its job

enum StreamFlags {
    STREAM_READS = 1,
    STREAM_WRITES = 2,
    STREAM_SOCKET = 4,
    STREAM_PEER = 8,     // a server accepted it, and must outlive its errors
    STREAM_SHARED = 16,  // other programs use the same open file, so it must stay blocking
    STREAM_UNOWNED = 32, // it belongs to no scope
    STREAM_FILE = 64,    // its writes outlive a cancel, so their failure must be told
    STREAM_GATHERS = 128 // it reads to the end, with no read that waits
};

// What moves a stream's bytes. One that only feeds a stream needs the first two.
typedef struct StreamDriver {
    // A read waits for more input. May be called again before that has come.
    void (*read)(Stream *stream, void *source);
    // Called once: the stream has ended, or was closed, cancelled or collected. Forget it. This
    // must not call Lua or the loop. Returns 0 or an error.
    int (*release)(Stream *stream, void *source);
    // Returns how much the system took at once, or an error.
    ssize_t (*try_write)(Stream *stream, void *source, const char *data, size_t size);
    // There is output, or a file's step. May be called again before that has gone.
    void (*write)(Stream *stream, void *source);
    void (*shutdown)(Stream *stream, void *source);
    // Asked while the stream closes: whether it must stay open, even if its output has gone.
    bool (*lingers)(Stream *stream, void *source);
    // Adds to the input what has come since it was last fed, if that needs no wait.
    void (*catch_up)(Stream *stream, void *source);
    bool batches; // any thread may call `try_write`, and each call is worth saving
} StreamDriver;

// Pushes a stream over an open descriptor of any kind. Once nothing can raise, it takes the
// descriptor and leaves -1 in `*fd`.
Stream *stream_push(lua_State *L, Backend *io, uv_file *fd, int flags);

// Names the stream in its errors, as by the path of a file.
void stream_set_name(Stream *stream, const char *name);

// Pushes a stream with no driver yet. It may raise, and stream_drive cannot.
Stream *stream_push_new(lua_State *L, Backend *io, int flags);
void stream_drive(Stream *stream, const StreamDriver *driver, void *source);

// ---- For a driver. They touch no Lua, and the last two may call its `release`. ----

// Back-pressure: while this is false, feed nothing more until the driver's `read` is called.
bool stream_wants_input(Stream *stream);

void stream_feed(Stream *stream, const char *data, size_t size);

// With UV_EOF or an error, which reads get after the input that was fed.
void stream_end(Stream *stream, int error);

// The same, for an error that is not libuv's. Both texts are copied.
void stream_fail(Stream *stream, const char *code, const char *message);

// ---- For C code that reads a stream ----

// The stream at that index, or NULL.
Stream *stream_test(lua_State *L, int index);

// The method `read`, for lh_call.
int stream_method_read(lua_State *L);

// Closes it when what was written has been sent.
void stream_close(Stream *stream);

// Whether it has been closed, so that a nil from a read is not the end of its input.
bool stream_is_closing(const Stream *stream);

#endif
