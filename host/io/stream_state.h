// What the parts of a stream share: its workings, its drivers, its methods, and a child's pipes.
#ifndef IO_STREAM_STATE_H
#define IO_STREAM_STATE_H

#include "io/stream.h"

typedef enum ReadMode { READ_CHUNK, READ_LINE, READ_COUNT, READ_ALL } ReadMode;

struct Stream {
    IoJob job;
    int flags;
    const StreamDriver *driver; // NULL once it is released
    void *source;
    List reads, writes, closes; // the requests that wait
    List unwanted;              // reads that take nothing for now, as after a lost race
    Bytes input, output;
    size_t scanned;                  // this much of the input has no newline
    uint64_t accepted, sent;         // bytes, since it was opened
    uint64_t answers;                // reads, likewise
    uint64_t steps_made, steps_done; // of a file: see transfer.h
    int prompt_writes;               // those whose task waits for the pending phase
    int read_error;                  // UV_EOF at the end
    int write_error;                 // refuses new writes
    int failure;                     // why something that was written has not arrived
    bool is_told;                    // of that failure: a script, or else the host
    bool is_cut;                     // the other end has only a part of the output
    bool ending;                     // shutdown waits for the output
    bool closing, closed, collected, keeps_alive;
    bool is_alone;   // a file that is released, and has transfers under way
    bool is_hurried; // the close has little patience with the other end
    Bytes name;
    Bytes closer; // what has ended its scope, such as "the group at a.lua:3"
    Bytes reason; // from stream_fail: the code and the message

    // See batch.h.
    bool has_just_written; // no write's task has run since its last write
    List link;             // among the streams whose batch is open
    size_t batch_sent;     // this much of the output has gone, and `sent` does not count it yet
    int batch_error;

    // Optional. It is told just before the driver is released, and then let go.
    IoJob *owner;
    void (*on_release)(IoJob *owner, Stream *stream, bool is_abandoned);
};

// Makes a stream with no object and no driver. The caller has a reference.
Stream *stream_new(lua_State *L, Backend *io, int flags);

// Gives it the driver that suits the descriptor, and leaves -1 in `*fd`.
void stream_adopt(Stream *stream, uv_file *fd);

// Queues on `queue` the requests that have their result, and waits for what the others need.
void stream_advance(Stream *stream, lh_queue_kind queue);

// Closes it now. What waits is rejected with `error`.
void stream_abandon(Stream *stream, int error);

// Drops the output, and refuses more.
void stream_fail_writes(Stream *stream, int error, lh_queue_kind queue);

// Sends the stream's batch now, if it has one that is open.
void stream_send_batch(Stream *stream);

// Sends as much of the output as the driver takes at once.
void stream_flush(Stream *stream, lh_queue_kind queue);

// Where the first write that waits ends in the output, or 0 if none does.
uint64_t stream_first_write_size(Stream *stream);

// As stream_feed, for input that is in place already. With `wakes`, a read that waits gets a task
// even if it has no answer yet, so a paused scope takes no more.
void stream_fed(Stream *stream, bool wakes);

// Tells the host of the failure, unless somebody knows of it.
void stream_report(Stream *stream);

// Ends the stream's hold, which has lasted for the writes of a file whose scope was stopped.
// Without such a hold, tells the host of a failure.
void stream_finish_alone(Stream *stream);

// Each pushes a promise, but for stream_write with no `L`.
void stream_write(lua_State *L, Stream *stream, const char *data, size_t size, bool is_last);
void stream_request_close(lua_State *L, Stream *stream);

#endif
