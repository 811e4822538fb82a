// Batches of writes, and the thread that sends them when the loop does not: see batch.h.
#include "io/batch.h"

enum { LARGEST_BATCH = 64 << 10, LONGEST_DELAY_NS = 2000000 };

typedef struct Batches {
    uv_thread_t thread;
    uv_cond_t news;
    uv_mutex_t lock; // for the rest, and for the output of the streams
    List streams;    // only the loop's thread changes this list
    bool has_grown;  // since the thread last looked
    bool is_asleep, is_stopped;
} Batches;

// Gives the system what it has yet to take of the batch. Either thread calls it, with the lock.
static void send_rest(Stream *stream) {
    size_t size = stream->output.size - stream->batch_sent;
    if (size == 0 || stream->batch_error) return;
    const char *data = bytes_data(&stream->output) + stream->batch_sent;
    ssize_t sent = stream->driver->try_write(stream, stream->source, data, size);
    if (sent >= 0)
        stream->batch_sent += (size_t)sent;
    else if (sent != UV_EAGAIN)
        stream->batch_error = (int)sent;
}

// The thread. It looks at intervals for as long as writes keep coming, so a batch wakes nobody.
static void send_late_batches(void *data) {
    Batches *batches = data;
    uv_mutex_lock(&batches->lock);
    while (!batches->is_stopped) {
        batches->is_asleep = !batches->has_grown;
        batches->has_grown = false;
        if (batches->is_asleep) {
            uv_cond_wait(&batches->news, &batches->lock);
            continue;
        }
        uv_cond_timedwait(&batches->news, &batches->lock, LONGEST_DELAY_NS);
        for (List *link = batches->streams.next; link != &batches->streams; link = link->next)
            send_rest(LINKED(Stream, link));
    }
    uv_mutex_unlock(&batches->lock);
}

static Batches *batches_start(void) {
    Batches *batches = calloc(1, sizeof *batches);
    if (batches && uv_mutex_init(&batches->lock) == 0) {
        list_init(&batches->streams);
        if (uv_cond_init(&batches->news) == 0) {
            if (thread_start_deaf(&batches->thread, send_late_batches, batches) == 0)
                return batches;
            uv_cond_destroy(&batches->news);
        }
        uv_mutex_destroy(&batches->lock);
    }
    free(batches);
    return NULL;
}

void batches_stop(Backend *io) {
    Batches *batches = io->batches;
    if (!batches) return;
    for (Stream *stream; (stream = batch_oldest(io));) batch_send(stream);
    uv_mutex_lock(&batches->lock);
    batches->is_stopped = true;
    uv_cond_signal(&batches->news);
    uv_mutex_unlock(&batches->lock);
    uv_thread_join(&batches->thread);
    uv_cond_destroy(&batches->news);
    uv_mutex_destroy(&batches->lock);
    free(batches);
    io->batches = NULL;
}

bool batch_add(Stream *stream, const char *data, size_t size) {
    Backend *io = stream->job.io;
    if (stream->output.size + size > LARGEST_BATCH) return false;
    if (!io->batches) io->batches = batches_start();
    Batches *batches = io->batches;
    if (!batches) return false;
    uv_mutex_lock(&batches->lock);
    bool is_added = bytes_append(&stream->output, data, size);
    if (is_added && !batch_is_open(stream)) list_add_before(&batches->streams, &stream->link);
    if (batches->is_asleep && !batches->has_grown) uv_cond_signal(&batches->news);
    batches->has_grown = true;
    uv_mutex_unlock(&batches->lock);
    return is_added;
}

int batch_send(Stream *stream) {
    if (!batch_is_open(stream)) return 0;
    Batches *batches = stream->job.io->batches;
    uv_mutex_lock(&batches->lock);
    send_rest(stream);
    list_leave(&stream->link);
    uv_mutex_unlock(&batches->lock);
    stream->sent += stream->batch_sent;
    bytes_consume(&stream->output, stream->batch_sent);
    int error = stream->batch_error;
    stream->batch_sent = stream->batch_error = 0;
    return error;
}

Stream *batch_oldest(const Backend *io) {
    const List *streams = io->batches ? &io->batches->streams : NULL;
    return streams && streams->next != streams ? LINKED(Stream, streams->next) : NULL;
}
