#include "io/channel.h"

#include "io/files.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define INTERRUPT_SIGNAL (SIGRTMIN + 7)

enum { JOIN_STEP_MS = 20, JOIN_STEPS = 100 };

bool mailbox_put(mailbox *m, record_kind kind, const char *data, size_t size) {
    record header = {kind, size};
    pthread_mutex_lock(&m->lock);
    bool was_empty = m->records.size == 0;
    bool fits = m->closed || bytes_reserve(&m->records, sizeof header + size);
    if (fits && !m->closed) {
        bytes_append(&m->records, &header, sizeof header);
        bytes_append(&m->records, data, size);
    }
    pthread_mutex_unlock(&m->lock);
    if (was_empty) eventfd_write(m->bell, 1);
    return fits;
}

bool mailbox_take(mailbox *m, bytes *into) {
    pthread_mutex_lock(&m->lock);
    if (into->size == 0) *into = bytes_take(&m->records);
    bool ended = m->ended;
    pthread_mutex_unlock(&m->lock);
    return ended;
}

void mailbox_end(mailbox *m) {
    pthread_mutex_lock(&m->lock);
    m->ended = true;
    pthread_mutex_unlock(&m->lock);
    eventfd_write(m->bell, 1);
}

void mailbox_close(mailbox *m) {
    pthread_mutex_lock(&m->lock);
    m->closed = true;
    pthread_mutex_unlock(&m->lock);
}

static int mailbox_init(mailbox *m) {
    pthread_mutex_init(&m->lock, NULL);
    m->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return m->bell < 0 ? -errno : 0;
}

static void mailbox_free(mailbox *m) {
    pthread_mutex_destroy(&m->lock);
    close_descriptor(&m->bell);
    bytes_free(&m->records);
}

int channel_new(channel **made) {
    channel *c = calloc(1, sizeof *c);
    if (!c) return UV_ENOMEM;
    int first = mailbox_init(&c->to_parent), second = mailbox_init(&c->to_worker);
    if (first || second)
        channel_free(c);
    else
        *made = c;
    return first ? first : second;
}

// On the worker's own thread lh_interrupt can set a hook, so a worker pays for none until then.
static void on_interrupt(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_code != SI_QUEUE || info->si_pid != getpid()) return;
    lh_loop *loop = ((channel *)info->si_value.sival_ptr)->loop;
    if (loop) lh_interrupt(loop);
}

void channel_interrupt(channel *c) {
    c->stopping = true;
    if (!c->loop) return; // it has yet to look at `stopping`, or is done
    // With no SA_RESTART, it also ends a blocking call such as io.read.
    struct sigaction action = {.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO};
    sigaction(INTERRUPT_SIGNAL, &action, NULL);
    pthread_sigqueue(c->thread, INTERRUPT_SIGNAL, (union sigval){.sival_ptr = c});
}

static bool join(channel *c) {
    for (int step = 0; step < JOIN_STEPS; step++) {
        channel_interrupt(c);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        long nanoseconds = until.tv_nsec + JOIN_STEP_MS * 1000000L;
        until =
            (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
        if (pthread_timedjoin_np(c->thread, NULL, &until) == 0) return true;
    }
    return false;
}

void channel_free(channel *c) {
    // A worker that no hook can reach, as inside os.execute, must not hang its parent. It is left
    // to end by itself, with the channel that it may still use.
    if (c->has_thread && !join(c)) {
        pthread_detach(c->thread);
        return;
    }
    mailbox_free(&c->to_parent);
    mailbox_free(&c->to_worker);
    bytes_free(&c->start);
    free(c);
}
