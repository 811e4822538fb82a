#include "io/channel.h"

#include "io/files.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define INTERRUPT_SIGNAL (SIGRTMIN + 7)

enum { JOIN_STEP_MS = 20, JOIN_STEPS = 100 };

bool record_queue_put(RecordQueue *queue, RecordKind kind, const char *data, size_t size) {
    Record header = {kind, size};
    pthread_mutex_lock(&queue->lock);
    bool was_empty = queue->records.size == 0;
    bool fits = queue->closed || bytes_reserve(&queue->records, sizeof header + size);
    if (fits && !queue->closed) {
        bytes_append(&queue->records, &header, sizeof header);
        bytes_append(&queue->records, data, size);
    }
    pthread_mutex_unlock(&queue->lock);
    if (was_empty) eventfd_write(queue->bell, 1);
    return fits;
}

bool record_queue_take(RecordQueue *queue, Bytes *into) {
    pthread_mutex_lock(&queue->lock);
    if (into->size == 0) *into = bytes_take(&queue->records);
    bool ended = queue->ended;
    pthread_mutex_unlock(&queue->lock);
    return ended;
}

void record_queue_end(RecordQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->ended = true;
    pthread_mutex_unlock(&queue->lock);
    eventfd_write(queue->bell, 1);
}

void record_queue_close(RecordQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_mutex_unlock(&queue->lock);
}

static int record_queue_init(RecordQueue *queue) {
    pthread_mutex_init(&queue->lock, NULL);
    queue->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return queue->bell < 0 ? -errno : 0;
}

static void record_queue_free(RecordQueue *queue) {
    pthread_mutex_destroy(&queue->lock);
    close_descriptor(&queue->bell);
    bytes_free(&queue->records);
}

int channel_new(Channel **made) {
    Channel *channel = calloc(1, sizeof *channel);
    if (!channel) return UV_ENOMEM;
    int first = record_queue_init(&channel->to_parent),
        second = record_queue_init(&channel->to_worker);
    if (first || second)
        channel_free(channel);
    else
        *made = channel;
    return first ? first : second;
}

// On the worker's own thread lh_interrupt can set a hook, so a worker pays for none until then.
static void on_interrupt(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_code != SI_QUEUE || info->si_pid != getpid()) return;
    lh_loop *loop = ((Channel *)info->si_value.sival_ptr)->loop;
    if (loop) lh_interrupt(loop);
}

void channel_interrupt(Channel *channel) {
    channel->stopping = true;
    if (!channel->loop) return; // it has yet to look at `stopping`, or is done
    // With no SA_RESTART, it also ends a blocking call such as io.read.
    struct sigaction action = {.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO};
    sigaction(INTERRUPT_SIGNAL, &action, NULL);
    pthread_sigqueue(channel->thread, INTERRUPT_SIGNAL, (union sigval){.sival_ptr = channel});
}

static bool join(Channel *channel) {
    for (int step = 0; step < JOIN_STEPS; step++) {
        channel_interrupt(channel);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        long nanoseconds = until.tv_nsec + JOIN_STEP_MS * 1000000L;
        until =
            (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
        if (pthread_timedjoin_np(channel->thread, NULL, &until) == 0) return true;
    }
    return false;
}

void channel_free(Channel *channel) {
    // A worker that no hook can reach, as inside os.execute, must not hang its parent. It is left
    // to end by itself, with the channel that it may still use.
    if (channel->has_thread && !join(channel)) {
        pthread_detach(channel->thread);
        return;
    }
    record_queue_free(&channel->to_parent);
    record_queue_free(&channel->to_worker);
    bytes_free(&channel->start);
    free(channel);
}
