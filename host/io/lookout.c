#include "io/lookout.h"

#include "io/files.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

static void *keep_watch(void *data) {
    const Lookout *lookout = data;
    for (struct epoll_event event;;) {
        if (epoll_wait(lookout->events, &event, 1, -1) != 1) continue;
        if (event.data.fd == lookout->stop) return NULL;
        lookout->on_wake(lookout->user);
    }
}

static bool watch(const Lookout *lookout, int change, int fd) {
    struct epoll_event once = {EPOLLIN | EPOLLONESHOT, {.fd = fd}};
    return epoll_ctl(lookout->events, change, fd, &once) == 0;
}

// Signals must land on the host's threads, so this one blocks them all.
static bool start_thread(Lookout *lookout) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    lookout->running = pthread_create(&lookout->thread, NULL, keep_watch, lookout) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return lookout->running;
}

static void close_descriptors(Lookout *lookout) {
    close_descriptor(&lookout->events);
    close_descriptor(&lookout->stop);
}

bool lookout_arm(Lookout *lookout, int fd, void (*on_wake)(void *user), void *user) {
    if (lookout->running) return watch(lookout, EPOLL_CTL_MOD, fd);
    *lookout = (Lookout){.events = epoll_create1(EPOLL_CLOEXEC),
                         .stop = eventfd(0, EFD_CLOEXEC),
                         .on_wake = on_wake,
                         .user = user};
    if (watch(lookout, EPOLL_CTL_ADD, lookout->stop) && watch(lookout, EPOLL_CTL_ADD, fd) &&
        start_thread(lookout))
        return true;
    close_descriptors(lookout);
    return false;
}

void lookout_stop(Lookout *lookout) {
    if (!lookout->running) return;
    eventfd_write(lookout->stop, 1);
    pthread_join(lookout->thread, NULL);
    close_descriptors(lookout);
    lookout->running = false;
}
