#include "port/cli_process.h"

#include "port/state_output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

const char C_MODULE_ENDING[] = ".so";

// A parent or a child can make a shared pipe non-blocking at any time, and stdio then throws away
// what it cannot write. So the standard streams get functions that wait, where libc allows that.
#if defined(__GLIBC__) || defined(__APPLE__)

// A signal does end the wait, so that Ctrl-C reaches a script that reads.
static ssize_t read_waiting(void *cookie, char *buffer, size_t size) {
    (void)cookie;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    for (;;) {
        ssize_t count = read(input.fd, buffer, size);
        if (count >= 0 || errno != EAGAIN || poll(&input, 1, -1) < 0) return count;
    }
}

#endif
#if defined(__GLIBC__)

static ssize_t write_waiting(void *original, const char *text, size_t size) {
    return (ssize_t)output_write(original, text, size);
}

static int seek(void *original, off64_t *offset, int whence) {
    *offset = lseek64(fileno(original), *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static void make_waiting(FILE **stream, const char *mode, int buffering) {
    cookie_io_functions_t functions = {read_waiting, write_waiting, seek, NULL};
    FILE *waiting = fopencookie(*stream, mode, functions);
    if (!waiting) return;
    waiting->_fileno = fileno(*stream); // C modules ask for it
    setvbuf(waiting, NULL, buffering, 0);
    *stream = waiting;
}

static void make_streams_wait(void) {
    make_waiting(&stdin, "r", _IOFBF);
    make_waiting(&stdout, "w", isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
    make_waiting(&stderr, "w", _IONBF);
}

#elif defined(__APPLE__)

static int read_stream(void *stream, char *buffer, int size) {
    return (int)read_waiting(stream, buffer, (size_t)size);
}

static int write_stream(void *stream, const char *text, int size) {
    return (int)output_write(stream, text, (size_t)size);
}

static void make_streams_wait(void) {
    stdin->_read = read_stream;
    stdout->_write = stderr->_write = write_stream;
}

#else

// This mends what a parent did. After a child does it, io.write can fail, though print cannot.
static void make_streams_wait(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
}

#endif

void streams_settle(void) {
    // A file or socket must never get the number of a standard stream that was closed.
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
    make_streams_wait();
}

bool stream_is_terminal(int descriptor) { return isatty(descriptor); }

bool output_has_lost_reader(void) {
    struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
    return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

FILE *temporary_file(void) { return tmpfile(); }

void input_replace(FILE *file) {
    dup2(fileno(file), STDIN_FILENO);
    fclose(file);
    clearerr(stdin);
}

bool path_real_folder(const char *path, char *folder, size_t size) {
    char real[PATH_MAX];
    return realpath(path, real) && (size_t)snprintf(folder, size, "%s", dirname(real)) < size;
}
