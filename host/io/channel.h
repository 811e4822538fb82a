// All that a worker's thread shares with its parent's: a queue for each, and a way to stop it.
#ifndef IO_CHANNEL_H
#define IO_CHANNEL_H

#include "io/backend.h"
#include "io/bytes.h"
#include "port/thread.h"

// The bytes of an error are its message, a zero byte and its traceback.
typedef enum RecordKind {
    RECORD_MESSAGE, // from message_encode
    RECORD_REPORT,  // an error that the worker went on from
    RECORD_LOSS,    // a failure that came through lh_report
    RECORD_FAILURE, // the error that ended it
    RECORD_SPENT,   // an error that was delivered ahead of its place
} RecordKind;

// A queue holds records, each followed by its bytes.
typedef struct Record {
    RecordKind kind;
    size_t size;
} Record;

typedef struct RecordQueue {
    uv_mutex_t lock;
    uv_cond_t on_end;
    Bytes records;
    Doorbell bell; // rung when the queue stops being empty
    bool closed;   // by the reader, so messages are dropped
    bool ended;    // by the writer, after its last record
} RecordQueue;

// The parent owns it.
typedef struct WorkerChannel {
    RecordQueue to_parent, to_worker;
    uv_thread_t thread;
    Interruption interruption;
    bool has_thread;
    Bytes start; // a message: the script's path, its arguments, package.path, package.cpath
    lh_profile profile;
    lua_CFunction open_kit;  // if the parent has the kit
    _Atomic(lh_loop *) loop; // the worker's, while it can be interrupted
    atomic_bool stopping;
    atomic_bool is_finishing; // the worker waits for its children and files
    bool has_failed, is_over; // the worker's own: it has had an error; one that ends it
    bool has_exited;          // by os.exit
    int status;               // the worker's to write, until `to_parent` has ended
} WorkerChannel;

// Returns 0 or an error.
int channel_new(WorkerChannel **made);

// Stops the worker's script, even in the middle of a callback, and does not wait for that.
void channel_interrupt(WorkerChannel *channel);

// Stops the worker, and says whether it has ended. Waits up to `ms` for that, but not for its
// children and files. Appends to `rest` what it had sent.
bool channel_stop(WorkerChannel *channel, int ms, Bytes *rest);

// Once the worker has ended.
void channel_free(WorkerChannel *channel);

Record record_at(const Bytes *records, size_t offset);

// False if memory ran out.
bool record_queue_put(RecordQueue *queue, RecordKind kind, const char *data, size_t size);

// Moves the records to `into`, if that is empty or no more can come. Says whether it has them all.
bool record_queue_take(RecordQueue *queue, Bytes *into);

void record_queue_end(RecordQueue *queue);

void record_queue_close(RecordQueue *queue);

#endif
