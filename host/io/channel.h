// All that a worker's thread shares with its parent's: a queue for each, and a way to stop it.
#ifndef IO_CHANNEL_H
#define IO_CHANNEL_H

#include "io/backend.h"
#include "io/bytes.h"

#include <pthread.h>

typedef enum RecordKind {
    RECORD_MESSAGE, // from message_encode
    RECORD_REPORT,  // an error that the worker went on from: message, zero byte, traceback
    RECORD_FAILURE, // the error that ended it, likewise
} RecordKind;

// A queue holds records, each followed by its bytes.
typedef struct Record {
    RecordKind kind;
    size_t size;
} Record;

typedef struct RecordQueue {
    pthread_mutex_t lock;
    Bytes records;
    // An eventfd, rung when the queue stops being empty. With uv_async, the reader would spin
    // whenever it overtakes the writer.
    int bell;
    bool closed; // by the reader, so records are dropped
    bool ended;  // by the writer, after its last record
} RecordQueue;

// The parent owns it.
typedef struct Channel {
    RecordQueue to_parent, to_worker;
    pthread_t thread;
    bool has_thread;
    Bytes start; // a message: the script's path, its arguments, package.path, package.cpath
    lh_profile profile;
    _Atomic(lh_loop *) loop; // the worker's, while it can be interrupted
    atomic_bool stopping;
    bool has_failed, is_over; // the worker's own: it has had an error; one that ends it
    int status;               // the worker's to write, until `to_parent` has ended
} Channel;

// Returns 0 or an error.
int channel_new(Channel **made);

// Stops the worker's script, even in the middle of a callback, and does not wait for that.
void channel_interrupt(Channel *channel);

// Stops the worker, and waits for its thread.
void channel_free(Channel *channel);

// False if memory ran out.
bool record_queue_put(RecordQueue *queue, RecordKind kind, const char *data, size_t size);

// Moves the records to `into` if that is empty. Says whether the writer has ended.
bool record_queue_take(RecordQueue *queue, Bytes *into);

void record_queue_end(RecordQueue *queue);

void record_queue_close(RecordQueue *queue);

#endif
