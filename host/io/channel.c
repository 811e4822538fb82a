#include "io/channel.h"

#include <string.h>

enum { MILLISECOND = 1000 * 1000 };

Record record_at(const Bytes *records, size_t offset) {
    Record header;
    memcpy(&header, bytes_data(records) + offset, sizeof header);
    return header;
}

bool record_queue_put(RecordQueue *queue, RecordKind kind, const char *data, size_t size) {
    Record header = {kind, size};
    uv_mutex_lock(&queue->lock);
    bool was_empty = queue->records.size == 0, is_dropped = queue->closed && kind == RECORD_MESSAGE;
    bool is_put = !is_dropped && bytes_reserve(&queue->records, sizeof header + size);
    if (is_put) {
        bytes_append(&queue->records, &header, sizeof header);
        bytes_append(&queue->records, data, size);
    }
    uv_mutex_unlock(&queue->lock);
    if (is_put && was_empty) doorbell_ring(&queue->bell);
    return is_put || is_dropped;
}

static void move_records(RecordQueue *queue, Bytes *into) {
    if (into->size == 0)
        *into = bytes_take(&queue->records);
    else if (bytes_append(into, queue->records.memory, queue->records.size))
        bytes_free(&queue->records);
}

bool record_queue_take(RecordQueue *queue, Bytes *into) {
    uv_mutex_lock(&queue->lock);
    if (into->size == 0 || queue->ended) move_records(queue, into);
    bool has_all = queue->ended && queue->records.size == 0;
    uv_mutex_unlock(&queue->lock);
    return has_all;
}

void record_queue_end(RecordQueue *queue) {
    uv_mutex_lock(&queue->lock);
    queue->ended = true;
    uv_cond_signal(&queue->on_end);
    uv_mutex_unlock(&queue->lock);
    doorbell_ring(&queue->bell);
}

void record_queue_close(RecordQueue *queue) {
    uv_mutex_lock(&queue->lock);
    queue->closed = true;
    uv_mutex_unlock(&queue->lock);
}

static int record_queue_init(RecordQueue *queue) {
    int error = doorbell_open(&queue->bell);
    if (error) return error;
    if (!(error = uv_mutex_init(&queue->lock))) {
        if (!(error = uv_cond_init(&queue->on_end))) return 0;
        uv_mutex_destroy(&queue->lock);
    }
    doorbell_close(&queue->bell);
    return error;
}

static void record_queue_free(RecordQueue *queue) {
    uv_cond_destroy(&queue->on_end);
    uv_mutex_destroy(&queue->lock);
    doorbell_close(&queue->bell);
    bytes_free(&queue->records);
}

int channel_new(WorkerChannel **made) {
    WorkerChannel *channel = calloc(1, sizeof *channel);
    int error = channel ? record_queue_init(&channel->to_parent) : UV_ENOMEM;
    if (!error && (error = record_queue_init(&channel->to_worker)))
        record_queue_free(&channel->to_parent);
    if (error)
        free(channel);
    else
        *made = channel;
    return error;
}

void channel_interrupt(WorkerChannel *channel) {
    channel->stopping = true;
    // With no loop, it has yet to look at `stopping`, or is done.
    if (channel->loop) thread_interrupt(&channel->thread, &channel->interruption);
}

bool channel_stop(WorkerChannel *channel, int ms, Bytes *rest) {
    RecordQueue *queue = &channel->to_parent;
    uint64_t deadline = uv_hrtime() + (uint64_t)ms * MILLISECOND;
    uv_mutex_lock(&queue->lock);
    while (channel->has_thread && !queue->ended && !channel->is_finishing) {
        channel_interrupt(channel);
        if (uv_hrtime() >= deadline) break;
        uv_cond_timedwait(&queue->on_end, &queue->lock, MILLISECOND);
    }
    bool has_ended = !channel->has_thread || queue->ended;
    move_records(queue, rest);
    uv_mutex_unlock(&queue->lock);
    return has_ended;
}

void channel_free(WorkerChannel *channel) {
    if (channel->has_thread) uv_thread_join(&channel->thread);
    record_queue_free(&channel->to_parent);
    record_queue_free(&channel->to_worker);
    bytes_free(&channel->start);
    free(channel);
}
