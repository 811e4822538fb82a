#include "port/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ABANDON_CHECK_MS = 20, LARGEST_TRANSFER = 1 << 30 };

static const int write_signals[] = {SIGPIPE, SIGXFSZ};

int descriptor_close(uv_file *fd) {
    int error = *fd >= 0 && close(*fd) != 0 ? -errno : 0;
    *fd = -1;
    return error;
}

uv_file descriptor_copy(uv_file fd) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return copy < 0 ? -errno : copy;
}

// After a call that failed: 0 if it is worth another try, else its error.
static int wait_to_retry(int fd, short events, int error, const atomic_bool *abandoned) {
    if (error != EAGAIN) return error == EINTR ? 0 : -error;
    while (!*abandoned) {
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, ABANDON_CHECK_MS) > 0) return 0;
    }
    return UV_ECANCELED;
}

ssize_t descriptor_read(uv_file fd, char *space, size_t size, const atomic_bool *abandoned) {
    for (;;) {
        ssize_t got = read(fd, space, size < LARGEST_TRANSFER ? size : LARGEST_TRANSFER);
        if (got >= 0) return got;
        int error = wait_to_retry(fd, POLLIN, errno, abandoned);
        if (error) return error;
    }
}

int descriptor_write_all(uv_file fd, const char *data, size_t size, const atomic_bool *abandoned) {
    int error = 0, quiet = quiet_writes_begin();
    for (size_t done = 0; done < size && !error;) {
        size_t left = size - done;
        ssize_t written = write(fd, data + done, left < LARGEST_TRANSFER ? left : LARGEST_TRANSFER);
        if (written >= 0)
            done += (size_t)written;
        else
            error = wait_to_retry(fd, POLLOUT, errno, abandoned);
    }
    quiet_writes_end(quiet, error != 0);
    return error;
}

void descriptors_fill_standard(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
    }
}

int descriptors_limit(void) {
    struct rlimit limit;
    bool is_known = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < INT_MAX;
    return is_known ? (int)limit.rlim_cur : INT_MAX;
}

// The result has a bit for each signal that was not blocked before.
int quiet_writes_begin(void) {
    sigset_t quiet, before;
    sigemptyset(&quiet);
    for (int i = 0; i < 2; i++) sigaddset(&quiet, write_signals[i]);
    pthread_sigmask(SIG_BLOCK, &quiet, &before);
    int begun = 0;
    for (int i = 0; i < 2; i++) begun |= sigismember(&before, write_signals[i]) ? 0 : 1 << i;
    return begun;
}

void quiet_writes_end(int begun, bool may_have_failed) {
    sigset_t blocked, pending, one;
    sigemptyset(&blocked);
    sigemptyset(&pending);
    if (may_have_failed) sigpending(&pending);
    for (int i = 0; i < 2; i++) {
        if (!(begun & 1 << i)) continue;
        sigaddset(&blocked, write_signals[i]);
        sigemptyset(&one);
        sigaddset(&one, write_signals[i]);
        if (sigismember(&pending, write_signals[i])) sigwait(&one, &(int){0});
    }
    pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
}
