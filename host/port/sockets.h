// What libuv's streams lack, or do in a way that would break a promise of the manual.
#ifndef PORT_SOCKETS_H
#define PORT_SOCKETS_H

#include <stdbool.h>
#include <uv.h>

typedef union AnyStream {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
    uv_tty_t tty;
} AnyStream;

// Makes a handle for a pipe, a terminal or an inherited socket, which then owns `fd`. One that
// `is_shared` with other programs stays blocking. If this fails, a handle with a `loop` must still
// be closed.
int pipe_adopt(uv_loop_t *uv, AnyStream *zeroed, uv_file fd, bool is_shared);

// Whether a read of a shared pipe would block, as another reader has taken what was there.
bool pipe_is_empty(AnyStream *pipe);

// uv_try_write, with no SIGPIPE. To block that around libuv's call takes two more system calls,
// which a socket can do without.
ssize_t socket_try_write(AnyStream *socket, bool is_socket, const char *data, size_t size);

// Whether another thread may call that, while the handle is open and libuv has no write for it.
#ifdef _WIN32
#define TRY_WRITE_ON_ANY_THREAD false
#else
#define TRY_WRITE_ON_ANY_THREAD true
#endif

// Takes input that has arrived, outside uv_run. Returns its size, or 0 if there is none.
size_t socket_try_read(AnyStream *socket, char *space, size_t size);

// What a connect that has just been started is known to fail with, or 0.
int socket_early_error(const AnyStream *socket);

// Sends the end now. uv_shutdown would wait for the next uv_run.
void socket_shutdown(AnyStream *socket);

// How much the system has taken, and still has to send; 0 if that is not known.
size_t socket_unsent(AnyStream *socket);

// Closes and frees a socket that has sent something and not seen the end of its input, so that the
// input which is left does not turn the close into a reset. `space` is for that, while its loop
// lasts. Where socket_unsent does not know, it waits up to `patience_ms` for the peer to have all,
// and counts in `busy` meanwhile.
void socket_close_gently(AnyStream *socket, uv_buf_t space, int patience_ms, int *busy);

// The name of the local socket with that path, in `space`, or NULL if it is too long: libuv would
// cut it short.
enum { SOCKET_NAME_SIZE = 256 };
const char *socket_name(const char *path, char space[SOCKET_NAME_SIZE]);

// ---- Listening ----
// When descriptors run out, uv_listen on Unix accepts the waiting clients only to close them.

typedef struct SocketListener SocketListener;

// Listens at `address`, or with NULL at the local socket `name`. `on_ready` is called from uv_run
// when a client may be waiting.
int listener_open(uv_loop_t *uv, const struct sockaddr *address, const char *name,
                  void (*on_ready)(void *data), void *data, SocketListener **result);

// The handle that has its address.
AnyStream *listener_handle(SocketListener *listener);

// While this is off, as it is at first, `on_ready` may not be called.
void listener_watch(SocketListener *listener, bool wanted);

// Into a new handle of the listener's type. UV_EAGAIN if no client waits.
int listener_accept(SocketListener *listener, AnyStream *peer);

// Frees it, and removes a local socket's file.
void listener_close(SocketListener *listener);

// ---- Another library's descriptor ----

typedef struct Probe Probe;

// Calls `on_ready` from uv_run, once, when the descriptor is ready for `events` or has an error.
// With no error and a NULL result, it is always ready, as a plain file is. It comes to no harm if
// the descriptor is closed meanwhile, where libuv would abort.
int probe_start(uv_loop_t *uv, int64_t descriptor, int events, void (*on_ready)(void *data),
                void *data, Probe **result);

// Whether the descriptor has been closed since, even if its number is in use again.
bool probe_is_stale(const Probe *probe);

void probe_close(Probe *probe);

#endif
