#include "port/state_output.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

void output_lock(FILE *stream) { flockfile(stream); }

void output_unlock(FILE *stream) { funlockfile(stream); }

size_t output_write(FILE *stream, const char *text, size_t size) {
    int fd = fileno(stream);
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(fd, text + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}
