#include "port/sockets.h"

#include "port/descriptor.h"
#include "port/events.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define LINUX_SIOCOUTQNSD 0x894B // from linux/sockios.h, which musl's compiler does not have

static int descriptor_of(const AnyStream *any) {
    int fd = -1;
    uv_fileno(&any->handle, &fd);
    return fd;
}

// A terminal is a pipe too: uv_tty_t would open it anew, to no gain for reading lines.
int pipe_adopt(uv_loop_t *uv, AnyStream *zeroed, uv_file fd, bool is_shared) {
    int mode = is_shared ? fcntl(fd, F_GETFL) : -1;
    uv_pipe_init(uv, &zeroed->pipe, false);
    int error = uv_pipe_open(&zeroed->pipe, fd);
    if (mode >= 0) fcntl(fd, F_SETFL, mode);
#ifdef F_SETNOSIGPIPE // macOS sends that signal to the process, so one thread cannot block it
    if (!is_shared) fcntl(fd, F_SETNOSIGPIPE, 1);
#endif
    return error;
}

bool pipe_is_empty(AnyStream *pipe) {
    return poll(&(struct pollfd){descriptor_of(pipe), POLLIN, 0}, 1, 0) == 0;
}

ssize_t socket_try_write(AnyStream *socket, bool is_socket, const char *data, size_t size) {
    if (size > INT_MAX) size = INT_MAX;
    if (is_socket) {
        ssize_t sent = send(descriptor_of(socket), data, size, MSG_NOSIGNAL);
        return sent >= 0 ? sent : errno == EINTR || errno == ENOBUFS ? UV_EAGAIN : -errno;
    }
    int quiet = quiet_writes_begin();
    ssize_t written = write(descriptor_of(socket), data, size);
    if (written < 0) written = errno == EINTR ? UV_EAGAIN : -errno;
    quiet_writes_end(quiet, written != (ssize_t)size);
    return written;
}

size_t socket_try_read(AnyStream *socket, char *space, size_t size) {
    // To ask first leaves an error where libuv will find it.
    int waiting = 0;
    ioctl(descriptor_of(socket), FIONREAD, &waiting);
    ssize_t got = waiting > 0 ? read(descriptor_of(socket), space, size) : 0;
    return got > 0 ? (size_t)got : 0;
}

int socket_early_error(const AnyStream *socket) { return socket->stream.delayed_error; }

void socket_shutdown(AnyStream *socket) { shutdown(descriptor_of(socket), SHUT_WR); }

size_t socket_unsent(AnyStream *socket) {
    int unsent = 0, fd = descriptor_of(socket);
    struct sockaddr_storage peer; // there is none after a reset, which leaves the count as it was
    if (socket->handle.type != UV_TCP ||
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0)
        return 0;
#if defined(__linux__)
    ioctl(fd, LINUX_SIOCOUTQNSD, &unsent);
#elif defined(SO_NWRITE)
    getsockopt(fd, SOL_SOCKET, SO_NWRITE, &unsent, &(socklen_t){sizeof unsent});
#endif
    return (size_t)unsent;
}

// The caller has waited for socket_unsent, so only the input that is here can do harm.
void socket_close_gently(AnyStream *socket, uv_buf_t space, int patience_ms, int *busy) {
    (void)patience_ms, (void)busy;
    enum { MOST_READS = 64 };
    for (int i = 0; i < MOST_READS && socket_try_read(socket, space.base, space.len) == space.len;)
        i++;
    handle_close(&socket->handle);
}

const char *socket_name(const char *path, char space[SOCKET_NAME_SIZE]) {
    size_t size = strlen(path) + 1;
    return size <= sizeof(struct sockaddr_un){0}.sun_path ? memcpy(space, path, size) : NULL;
}

// ---- Listening ----

struct SocketListener {
    AnyStream socket;
    uv_poll_t poll;
    int open_handles;
    bool watching;
    void (*on_ready)(void *data);
    void *data;
};

static void on_listener_closed(uv_handle_t *handle) {
    SocketListener *listener = handle->data;
    if (--listener->open_handles == 0) free(listener);
}

void listener_close(SocketListener *listener) {
    listener->socket.handle.data = listener->poll.data = listener;
    if (listener->open_handles > 1) uv_close((uv_handle_t *)&listener->poll, on_listener_closed);
    uv_close(&listener->socket.handle, on_listener_closed);
}

static int bind_tcp(uv_loop_t *uv, uv_tcp_t *tcp, const struct sockaddr *address) {
    uv_tcp_init(uv, tcp);
    int error = uv_tcp_bind(tcp, address, 0);
    if (!error) error = uv_tcp_nodelay(tcp, true); // peers inherit it
    // libuv keeps EADDRINUSE back for the next call.
    struct sockaddr_storage bound;
    return error ? error : uv_tcp_getsockname(tcp, (struct sockaddr *)&bound, &(int){sizeof bound});
}

static int bind_path(uv_loop_t *uv, uv_pipe_t *pipe, const char *path) {
    uv_pipe_init(uv, pipe, false);
    int error = uv_pipe_bind(pipe, path);
    // libuv says EACCES for a folder that is missing.
    char copy[SOCKET_NAME_SIZE];
    if (error == UV_EACCES && socket_name(path, copy) && access(dirname(copy), F_OK) != 0)
        return -errno;
    return error;
}

int listener_open(uv_loop_t *uv, const struct sockaddr *address, const char *name,
                  void (*on_ready)(void *data), void *data, SocketListener **result) {
    SocketListener *listener = malloc(sizeof *listener);
    if (!listener) return UV_ENOMEM;
    *listener = (SocketListener){.open_handles = 1, .on_ready = on_ready, .data = data};
    AnyStream *socket = &listener->socket;
    int error = address ? bind_tcp(uv, &socket->tcp, address) : bind_path(uv, &socket->pipe, name);
    if (!error && listen(descriptor_of(socket), SOMAXCONN) != 0) error = -errno;
    if (!error) error = uv_poll_init(uv, &listener->poll, descriptor_of(socket));
    if (error) {
        listener_close(listener);
        return error;
    }
    listener->open_handles++;
    listener->poll.data = *result = listener;
    return 0;
}

AnyStream *listener_handle(SocketListener *listener) { return &listener->socket; }

static void on_client(uv_poll_t *poll, int status, int events) {
    (void)events;
    SocketListener *listener = poll->data;
    if (status < 0) listener->watching = false; // libuv has stopped the handle
    listener->on_ready(listener->data);
}

void listener_watch(SocketListener *listener, bool wanted) {
    if (wanted != listener->watching)
        uv_poll_start(&listener->poll, wanted ? UV_READABLE : 0, on_client);
    listener->watching = wanted;
}

int listener_accept(SocketListener *listener, AnyStream *peer) {
#ifdef SOCK_CLOEXEC
    int fd = accept4(descriptor_of(&listener->socket), NULL, NULL, SOCK_CLOEXEC);
#else
    int fd = accept(descriptor_of(&listener->socket), NULL, NULL);
    if (fd >= 0) fcntl(fd, F_SETFD, FD_CLOEXEC);
#endif
    if (fd < 0) return -errno;
    int error =
        peer->handle.type == UV_TCP ? uv_tcp_open(&peer->tcp, fd) : uv_pipe_open(&peer->pipe, fd);
    if (error) close(fd);
    return error;
}

// ---- Another library's descriptor ----

// It watches a copy, which nobody else can close.
struct Probe {
    uv_poll_t poll;
    int original, copy;
    struct stat file;
    void (*on_ready)(void *data);
};

static void on_probe_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    uv_poll_stop(poll);
    ((Probe *)poll)->on_ready(poll->data);
}

int probe_start(uv_loop_t *uv, int64_t descriptor, int events, void (*on_ready)(void *data),
                void *data, Probe **result) {
    struct stat file;
    if (descriptor < 0 || descriptor > INT_MAX || fstat((int)descriptor, &file) != 0)
        return UV_EBADF;
    if (S_ISREG(file.st_mode)) return 0;
    int copy = descriptor_copy((int)descriptor);
    if (copy < 0) return copy;
    int mode = fcntl(copy, F_GETFL);
    Probe *probe = malloc(sizeof *probe);
    int error = probe ? uv_poll_init(uv, &probe->poll, copy) : UV_ENOMEM;
    if (error) {
        free(probe);
        close(copy);
        return error == UV_EPERM ? 0 : error;
    }
    if (!(mode & O_NONBLOCK)) fcntl(copy, F_SETFL, mode); // libuv has changed that
    probe->poll.data = data;
    probe->original = (int)descriptor;
    probe->copy = copy;
    probe->file = file;
    probe->on_ready = on_ready;
    *result = probe;
    return uv_poll_start(&probe->poll, events, on_probe_ready);
}

bool probe_is_stale(const Probe *probe) {
    struct stat now;
    return fstat(probe->original, &now) != 0 || now.st_dev != probe->file.st_dev ||
           now.st_ino != probe->file.st_ino;
}

void probe_close(Probe *probe) {
    handle_close(probe);
    close(probe->copy);
}
