// loophost.net: from a name and a port, or a path, to a socket that is connected or listens.
#include "io/files.h"
#include "io/server.h"
#include "io/stream.h"
#include "io/values.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>

// One call of connect or listen. It tries each address of the name in turn.
typedef struct Attempt {
    IoJob job; // for listen, its anchor is the handler
    Bytes subject;
    uv_getaddrinfo_t lookup;
    bool looking_up;
    struct addrinfo *next;
    struct addrinfo local; // the one address of a Unix socket
    struct sockaddr_un path;
    int fd;
    uv_poll_t *poll; // while a connection is being made
} Attempt;

static void drop_socket(Attempt *attempt) {
    handle_close(attempt->poll);
    attempt->poll = NULL;
    close_descriptor(&attempt->fd);
}

static void attempt_stop(IoJob *job) {
    Attempt *attempt = (Attempt *)job;
    drop_socket(attempt);
    if (attempt->looking_up) uv_cancel((uv_req_t *)&attempt->lookup);
}

static void attempt_destroy(IoJob *job) {
    Attempt *attempt = (Attempt *)job;
    uv_freeaddrinfo(attempt->lookup.addrinfo);
    bytes_free(&attempt->subject);
}

static void enable(int fd, int level, int option) {
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

// Makes a socket for the next address, and returns that. If it cannot, the job has the error.
static const struct addrinfo *next_socket(Attempt *attempt) {
    drop_socket(attempt);
    while (attempt->next) {
        const struct addrinfo *address = attempt->next;
        attempt->next = address->ai_next;
        attempt->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        attempt->job.error = attempt->fd < 0 ? -errno : 0;
        if (attempt->fd < 0) continue;
        if (address != &attempt->local)
            enable(attempt->fd, IPPROTO_TCP, TCP_NODELAY); // peers inherit it
        return address;
    }
    return NULL;
}

// ---- connect ----

static void on_connected(uv_poll_t *handle, int status, int events);

static void connect_next(Attempt *attempt, lh_queue_kind queue) {
    for (const struct addrinfo *address; (address = next_socket(attempt));) {
        int error = (int)or_errno(connect(attempt->fd, address->ai_addr, address->ai_addrlen));
        if (error == 0 || error == -EINPROGRESS) {
            error = handle_new_poll(attempt->job.io, attempt->fd, attempt, &attempt->poll);
        }
        attempt->job.error =
            error ? error : uv_poll_start(attempt->poll, UV_WRITABLE, on_connected);
        if (attempt->job.error == 0) return;
    }
    job_queue(&attempt->job, queue);
}

static void on_connected(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    Attempt *attempt = handle->data;
    handle_close(handle);
    attempt->poll = NULL;
    int error = 0;
    getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    attempt->job.error = -error;
    if (error)
        connect_next(attempt, LH_POLL);
    else
        job_queue(&attempt->job, LH_POLL);
}

static void connect_settle(lua_State *L, IoJob *job) {
    Attempt *attempt = (Attempt *)job;
    if (job->error) {
        job_fail(L, job, attempt->subject.memory);
        return;
    }
    stream_push(L, job->io, &attempt->fd, STREAM_READS | STREAM_WRITES | STREAM_SOCKET);
    job_resolve(L, job, 1);
}

// ---- listen ----

static void listen_settle(lua_State *L, IoJob *job) {
    Attempt *attempt = (Attempt *)job;
    for (const struct addrinfo *address; (address = next_socket(attempt));) {
        enable(attempt->fd, SOL_SOCKET, SO_REUSEADDR);
        job->error = (int)or_errno(bind(attempt->fd, address->ai_addr, address->ai_addrlen));
        if (!job->error) job->error = (int)or_errno(listen(attempt->fd, SOMAXCONN));
        // A name may stand for a kind of address that this host lacks, but a port that is taken at
        // one address must not be served at another.
        if (job->error != UV_EADDRNOTAVAIL) break;
    }
    if (!job->error) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
        job->error = server_push(L, job->io, &attempt->fd);
    }
    if (job->error)
        job_fail(L, job, attempt->subject.memory);
    else
        job_resolve(L, job, 1);
}

// ---- Both ----

#define ATTEMPT_TYPE(name, task)                                                                   \
    {                                                                                              \
        .what = (name), .size = sizeof(Attempt), .run = (task), .cancel = job_abandon,             \
        .stop = attempt_stop, .destroy = attempt_destroy                                           \
    }

static const IoJobType connect_type = ATTEMPT_TYPE("connect", connect_settle);
static const IoJobType listen_type = ATTEMPT_TYPE("listen", listen_settle);

static void use_addresses(Attempt *attempt, struct addrinfo *first, int error,
                          lh_queue_kind queue) {
    attempt->next = error ? NULL : first;
    attempt->job.error = error;
    if (attempt->job.type == &connect_type)
        connect_next(attempt, queue);
    else
        job_queue(&attempt->job, queue);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int error, struct addrinfo *first) {
    Attempt *attempt = lookup->data;
    attempt->looking_up = false;
    if (attempt->job.id) use_addresses(attempt, first, error, LH_POLL);
    job_unref(attempt);
}

static void resolve(Attempt *attempt, const char *host, const char *port) {
    uv_loop_t *uv = &attempt->job.io->uv;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    // An address in digits needs no look-up, and so no thread.
    int error = uv_getaddrinfo(uv, &attempt->lookup, NULL, host, port, &hints);
    if (error == UV_EAI_NONAME) {
        hints.ai_flags = 0;
        error = uv_getaddrinfo(uv, &attempt->lookup, on_resolved, host, port, &hints);
        attempt->looking_up = error == 0;
    }
    if (attempt->looking_up)
        attempt->lookup.data = job_ref(&attempt->job);
    else
        use_addresses(attempt, attempt->lookup.addrinfo, error, LH_PENDING);
}

static void use_path(Attempt *attempt, const char *path) {
    bool fits = strlen(path) < sizeof attempt->path.sun_path;
    if (fits) memcpy(attempt->path.sun_path, path, strlen(path));
    attempt->path.sun_family = AF_UNIX;
    attempt->local = (struct addrinfo){.ai_family = AF_UNIX,
                                       .ai_addr = (struct sockaddr *)&attempt->path,
                                       .ai_addrlen = sizeof attempt->path};
    use_addresses(attempt, &attempt->local, fits ? 0 : UV_ENAMETOOLONG, LH_PENDING);
}

// The arguments are a host and a port, or a path; then the handler, if `handler` is its index.
static int start(lua_State *L, const IoJobType *type, bool has_port, int handler) {
    if (lua_type(L, 1) != LUA_TSTRING) {
        luaL_argerror(L, 1, "expected a host, such as \"127.0.0.1\", or the path of a socket");
    }
    const char *name = check_text(L, 1), *subject = name, *port = NULL;
    luaL_argcheck(L, name[0], 1, "the host is empty");
    luaL_argcheck(L, has_port || strchr(name, '/'), 2,
                  "expected a port; the path of a Unix socket has a '/' in it");
    lua_Integer number = has_port ? luaL_checkinteger(L, 2) : 0;
    luaL_argcheck(L, number >= 0 && number <= UINT16_MAX, 2, "a port is from 0 to 65535");
    if (handler && !lua_isfunction(L, handler) &&
        luaL_getmetafield(L, handler, "__call") == LUA_TNIL) {
        luaL_typeerror(L, handler, "function");
    }
    if (has_port) {
        port = lua_pushfstring(L, "%I", number);
        subject = lua_pushfstring(L, strchr(name, ':') ? "[%s]:%s" : "%s:%s", name, port);
    }

    Attempt *attempt = job_new(L, backend_get(L), type);
    if (!attempt) return 1;
    attempt->fd = -1;
    if (handler) {
        lua_pushvalue(L, handler);
        attempt->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    bytes_append(&attempt->subject, subject, strlen(subject) + 1); // an error can do without it
    if (has_port)
        resolve(attempt, name, port);
    else
        use_path(attempt, name);
    return 1;
}

static int net_connect(lua_State *L) { return start(L, &connect_type, !lua_isnoneornil(L, 2), 0); }

static int net_listen(lua_State *L) {
    bool has_port = lua_gettop(L) > 2 || lua_isnumber(L, 2);
    return start(L, &listen_type, has_port, has_port ? 3 : 2);
}

int luaopen_loophost_net(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"connect", net_connect}, {"listen", net_listen}, {NULL, NULL}};
    backend_new_module(L, functions);
    return 1;
}
