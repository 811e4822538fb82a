#include "port/sockets.h"

#include "port/events.h"

#include <iphlpapi.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIPE_PREFIX "\\\\.\\pipe\\"

int pipe_adopt(uv_loop_t *uv, AnyStream *zeroed, uv_file fd, bool is_shared) {
    (void)is_shared;
    if (uv_guess_handle(fd) == UV_TTY) return uv_tty_init(uv, &zeroed->tty, fd, true);
    uv_pipe_init(uv, &zeroed->pipe, false);
    return uv_pipe_open(&zeroed->pipe, fd);
}

// libuv looks before it reads.
bool pipe_is_empty(AnyStream *pipe) {
    (void)pipe;
    return false;
}

ssize_t socket_try_write(AnyStream *socket, bool is_socket, const char *data, size_t size) {
    (void)is_socket;
    // Windows takes a send of any size whole, which would leave no back-pressure.
    enum { LARGEST_SEND = 256 << 10 };
    uv_buf_t buffer =
        uv_buf_init((char *)data, size < LARGEST_SEND ? (unsigned)size : LARGEST_SEND);
    return uv_try_write(&socket->stream, &buffer, 1);
}

size_t socket_try_read(AnyStream *socket, char *space, size_t size) {
    u_long waiting = 0;
    if (socket->handle.type == UV_TCP) ioctlsocket(socket->tcp.socket, FIONREAD, &waiting);
    int got = waiting > 0 ? recv(socket->tcp.socket, space, (int)size, 0) : 0;
    return got > 0 ? (size_t)got : 0;
}

int socket_early_error(const AnyStream *socket) {
    return socket->handle.type == UV_TCP ? uv_translate_sys_error(socket->tcp.delayed_error) : 0;
}

static void free_request(uv_shutdown_t *request, int status) {
    (void)status;
    free(request);
}

void socket_shutdown(AnyStream *socket) {
    if (socket->handle.type == UV_TCP) {
        shutdown(socket->tcp.socket, SD_SEND);
        return;
    }
    uv_shutdown_t *request = malloc(sizeof *request);
    if (request && uv_shutdown(request, &socket->stream, free_request) != 0) free(request);
}

size_t socket_unsent(AnyStream *socket) {
    (void)socket;
    return 0;
}

// The system's table of connections, from malloc; or NULL.
static void *list_connections(bool is_ipv6) {
    for (ULONG size = 4096;; size *= 2) {
        void *table = malloc(size);
        if (!table) return NULL;
        ULONG error =
            is_ipv6 ? GetTcp6Table(table, &size, false) : GetTcpTable(table, &size, false);
        if (!error) return table;
        free(table);
        if (error != ERROR_INSUFFICIENT_BUFFER) return NULL;
    }
}

// The end follows the data, so a peer that has acknowledged it has all. Another connection with
// the same ports can only make the wait longer.
static bool is_still_sending(const uv_tcp_t *tcp) {
    struct sockaddr_in6 ours = {0}, theirs = {0}; // a port has the same place in both families
    uv_tcp_getsockname(tcp, (struct sockaddr *)&ours, &(int){sizeof ours});
    uv_tcp_getpeername(tcp, (struct sockaddr *)&theirs, &(int){sizeof theirs});
    MIB_TCPTABLE *four = list_connections(false);
    MIB_TCP6TABLE *six = ours.sin6_family == AF_INET6 ? list_connections(true) : NULL;
    bool is_sending = false;
#define IS_SENDING(row, state)                                                                     \
    ((row).state == MIB_TCP_STATE_FIN_WAIT1 && (u_short)(row).dwLocalPort == ours.sin6_port &&     \
     (u_short)(row).dwRemotePort == theirs.sin6_port)
    for (DWORD i = 0; four && i < four->dwNumEntries; i++)
        is_sending |= IS_SENDING(four->table[i], dwState);
    for (DWORD i = 0; six && i < six->dwNumEntries; i++)
        is_sending |= IS_SENDING(six->table[i], State);
    free(four);
    free(six);
    return is_sending;
}

// The table is dear, and most peers have closed before the first look.
enum { FIRST_LOOK_MS = 50, LONGEST_LOOK_MS = 2000, FAREWELL_MS = 2000 };

typedef struct Farewell {
    uv_timer_t timer;
    AnyStream *socket;
    uv_buf_t space;
    int waited_ms, patience_ms;
    int *busy; // while it counts there
} Farewell;

static void end_farewell(uv_timer_t *timer) {
    Farewell *farewell = (Farewell *)timer;
    if (farewell->busy) --*farewell->busy;
    handle_close(&farewell->socket->handle);
    handle_close(timer);
}

static void look_again(uv_timer_t *timer) {
    Farewell *farewell = (Farewell *)timer;
    int waited = farewell->waited_ms;
    if (waited < farewell->patience_ms &&
        (waited == 0 || is_still_sending(&farewell->socket->tcp))) {
        int ms = waited == 0 ? FIRST_LOOK_MS : waited < LONGEST_LOOK_MS ? waited : LONGEST_LOOK_MS;
        farewell->waited_ms += ms;
        uv_timer_start(timer, look_again, (uint64_t)ms, 0);
        return;
    }
    --*farewell->busy;
    farewell->busy = NULL;
    uv_timer_start(timer, end_farewell, FAREWELL_MS, 0);
}

static void lend_space(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    *buffer = ((Farewell *)socket->data)->space;
}

static void drop_input(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer) {
    (void)buffer;
    if (size < 0) end_farewell(socket->data);
}

// The socket stays, out of sight, until the peer has closed too. But not for long once that has
// all, as a peer that goes on writing must hear that nobody reads.
void socket_close_gently(AnyStream *socket, uv_buf_t space, int patience_ms, int *busy) {
    Farewell *farewell = socket->handle.type == UV_TCP ? malloc(sizeof *farewell) : NULL;
    if (!farewell) {
        handle_close(&socket->handle);
        return;
    }
    *farewell =
        (Farewell){.socket = socket, .space = space, .patience_ms = patience_ms, .busy = busy};
    ++*busy;
    socket->handle.data = farewell;
    uv_timer_init(socket->handle.loop, &farewell->timer);
    look_again(&farewell->timer);
    socket_shutdown(socket);
    uv_read_stop(&socket->stream);
    if (uv_read_start(&socket->stream, lend_space, drop_input) != 0) end_farewell(&farewell->timer);
}

// A local socket is a named pipe, whose name holds the whole path.
const char *socket_name(const char *path, char space[SOCKET_NAME_SIZE]) {
    char folder[SOCKET_NAME_SIZE] = "";
    bool is_absolute = path[0] == '/' || path[0] == '\\' || path[1] == ':';
    if (!is_absolute && uv_cwd(folder, &(size_t){sizeof folder}) != 0) return NULL;
    if (strncmp(path, "./", 2) == 0) path += 2;
    bool is_pipe = strncmp(path, "//./pipe/", strlen(PIPE_PREFIX)) == 0;
    int size = snprintf(space, SOCKET_NAME_SIZE, "%s%s%s%s", is_pipe ? "" : PIPE_PREFIX, folder,
                        is_absolute ? "" : "\\", path);
    for (char *slash = space; (slash = strchr(slash, '/'));) *slash = '\\';
    return size < SOCKET_NAME_SIZE ? space : NULL;
}

// ---- Listening ----

struct SocketListener {
    AnyStream socket;
    int waiting, error;
    void (*on_ready)(void *data);
};

static void on_client(uv_stream_t *socket, int status) {
    SocketListener *listener = (SocketListener *)socket;
    if (status < 0)
        listener->error = status;
    else
        listener->waiting++;
    listener->on_ready(socket->data);
}

int listener_open(uv_loop_t *uv, const struct sockaddr *address, const char *name,
                  void (*on_ready)(void *data), void *data, SocketListener **result) {
    SocketListener *listener = calloc(1, sizeof *listener);
    if (!listener) return UV_ENOMEM;
    AnyStream *socket = &listener->socket;
    int error = address ? uv_tcp_init(uv, &socket->tcp) : uv_pipe_init(uv, &socket->pipe, false);
    if (!error)
        error = address ? uv_tcp_bind(&socket->tcp, address, 0) : uv_pipe_bind(&socket->pipe, name);
    if (!error) error = uv_listen(&socket->stream, SOMAXCONN, on_client);
    socket->handle.data = data;
    listener->on_ready = on_ready;
    if (error)
        listener_close(listener);
    else
        *result = listener;
    return error;
}

AnyStream *listener_handle(SocketListener *listener) { return &listener->socket; }

// libuv tells of each client once, so those that still wait are told of again.
void listener_watch(SocketListener *listener, bool wanted) {
    if (wanted && listener->waiting) listener->on_ready(listener->socket.handle.data);
}

int listener_accept(SocketListener *listener, AnyStream *peer) {
    if (listener->waiting == 0) {
        int error = listener->error ? listener->error : UV_EAGAIN;
        listener->error = 0;
        return error;
    }
    listener->waiting--;
    int error = uv_accept(&listener->socket.stream, &peer->stream);
    if (!error && peer->handle.type == UV_TCP) uv_tcp_nodelay(&peer->tcp, true);
    return error;
}

void listener_close(SocketListener *listener) { handle_close(&listener->socket.handle); }

// ---- Another library's socket ----

struct Probe {
    uv_poll_t poll;
    bool has_fired;
    void (*on_ready)(void *data);
};

static void on_probe_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    uv_poll_stop(poll);
    ((Probe *)poll)->has_fired = true;
    ((Probe *)poll)->on_ready(poll->data);
}

static bool is_socket(SOCKET socket) {
    int type;
    return getsockopt(socket, SOL_SOCKET, SO_TYPE, (char *)&type, &(int){sizeof type}) == 0;
}

int probe_start(uv_loop_t *uv, int64_t descriptor, int events, void (*on_ready)(void *data),
                void *data, Probe **result) {
    if (!is_socket((SOCKET)descriptor)) return UV_EBADF;
    Probe *probe = calloc(1, sizeof *probe);
    int error = probe ? uv_poll_init_socket(uv, &probe->poll, (SOCKET)descriptor) : UV_ENOMEM;
    if (error) {
        free(probe);
        return error;
    }
    probe->poll.data = data;
    probe->on_ready = on_ready;
    *result = probe;
    return uv_poll_start(&probe->poll, events, on_probe_ready);
}

// libuv stops the handle of a socket that is closed, and says nothing.
bool probe_is_stale(const Probe *probe) {
    return !is_socket(probe->poll.socket) ||
           (!probe->has_fired && !uv_is_active((const uv_handle_t *)&probe->poll));
}

void probe_close(Probe *probe) { handle_close(probe); }
