// All that a worker's thread shares with its parent's: a mailbox for each, and a way to stop it.
#ifndef IO_CHANNEL_H
#define IO_CHANNEL_H

#include "io/backend.h"
#include "io/bytes.h"

#include <pthread.h>

typedef enum record_kind {
    RECORD_MESSAGE, // from message_encode
    RECORD_REPORT,  // an error that the worker went on from: message, zero byte, traceback
    RECORD_FAILURE, // the error that ended it, likewise
} record_kind;

// A mailbox holds records, each followed by its bytes.
typedef struct record {
    record_kind kind;
    size_t size;
} record;

typedef struct mailbox {
    pthread_mutex_t lock;
    bytes records;
    // An eventfd, rung when the mailbox stops being empty. With uv_async, the reader would spin
    // whenever it overtakes the writer.
    int bell;
    bool closed; // by the reader, so records are dropped
    bool ended;  // by the writer, after its last record
} mailbox;

// The parent owns it.
typedef struct channel {
    mailbox to_parent, to_worker;
    pthread_t thread;
    bool has_thread;
    bytes start; // a message: the script's path, its arguments, package.path, package.cpath
    lh_profile profile;
    _Atomic(lh_loop *) loop; // the worker's, while it can be interrupted
    atomic_bool stopping;
    int status; // the worker's to write, until `to_parent` has ended
} channel;

// Returns 0 or an error.
int channel_new(channel **made);

// Stops the worker's script, even in the middle of a callback, and does not wait for that.
void channel_interrupt(channel *c);

// Stops the worker, and waits for its thread.
void channel_free(channel *c);

// False if memory ran out.
bool mailbox_put(mailbox *m, record_kind kind, const char *data, size_t size);

// Moves the records to `into` if that is empty. Says whether the writer has ended.
bool mailbox_take(mailbox *m, bytes *into);

void mailbox_end(mailbox *m);

void mailbox_close(mailbox *m);

#endif
