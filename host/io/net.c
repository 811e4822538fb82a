// loophost.net: from a name and a port, or a path, to a socket that is connected or listens.
#include "io/files.h"
#include "io/server.h"
#include "io/stream.h"
#include "io/values.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/un.h>

// One call of connect or listen. It tries each address of the name in turn.
typedef struct attempt {
    job job; // for listen, its anchor is the handler
    bytes subject;
    uv_getaddrinfo_t lookup;
    bool looking_up;
    struct addrinfo *next;
    struct addrinfo local; // the one address of a Unix socket
    struct sockaddr_un path;
    int fd;
    uv_poll_t *poll; // while a connection is being made
} attempt;

static void drop_socket(attempt *a) {
    handle_close(a->poll);
    a->poll = NULL;
    close_descriptor(&a->fd);
}

static void attempt_stop(job *j) {
    attempt *a = (attempt *)j;
    drop_socket(a);
    if (a->looking_up) uv_cancel((uv_req_t *)&a->lookup);
}

static void attempt_destroy(job *j) {
    attempt *a = (attempt *)j;
    uv_freeaddrinfo(a->lookup.addrinfo);
    bytes_free(&a->subject);
}

static void enable(int fd, int level, int option) {
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

// Makes a socket for the next address, and returns that. If it cannot, the job has the error.
static const struct addrinfo *next_socket(attempt *a) {
    drop_socket(a);
    while (a->next) {
        const struct addrinfo *address = a->next;
        a->next = address->ai_next;
        a->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        a->job.error = a->fd < 0 ? -errno : 0;
        if (a->fd < 0) continue;
        if (address != &a->local) enable(a->fd, IPPROTO_TCP, TCP_NODELAY); // peers inherit it
        return address;
    }
    return NULL;
}

// ---- connect ----

static void on_connected(uv_poll_t *handle, int status, int events);

static void connect_next(attempt *a, lh_queue_kind queue) {
    for (const struct addrinfo *address; (address = next_socket(a));) {
        int error = (int)or_errno(connect(a->fd, address->ai_addr, address->ai_addrlen));
        if (error == 0 || error == -EINPROGRESS) {
            error = handle_new_poll(a->job.io, a->fd, a, &a->poll);
        }
        a->job.error = error ? error : uv_poll_start(a->poll, UV_WRITABLE, on_connected);
        if (a->job.error == 0) return;
    }
    job_queue(&a->job, queue);
}

static void on_connected(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    attempt *a = handle->data;
    handle_close(handle);
    a->poll = NULL;
    int error = 0;
    getsockopt(a->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    a->job.error = -error;
    if (error)
        connect_next(a, LH_POLL);
    else
        job_queue(&a->job, LH_POLL);
}

static void connect_settle(lua_State *L, job *j) {
    attempt *a = (attempt *)j;
    if (j->error) {
        job_fail(L, j, a->subject.memory);
        return;
    }
    stream_push(L, j->io, &a->fd, STREAM_READS | STREAM_WRITES | STREAM_SOCKET);
    job_resolve(L, j, 1);
}

// ---- listen ----

static void listen_settle(lua_State *L, job *j) {
    attempt *a = (attempt *)j;
    for (const struct addrinfo *address; (address = next_socket(a));) {
        enable(a->fd, SOL_SOCKET, SO_REUSEADDR);
        j->error = (int)or_errno(bind(a->fd, address->ai_addr, address->ai_addrlen));
        if (!j->error) j->error = (int)or_errno(listen(a->fd, SOMAXCONN));
        // A name may stand for a kind of address that this host lacks, but a port that is taken at
        // one address must not be served at another.
        if (j->error != UV_EADDRNOTAVAIL) break;
    }
    if (!j->error) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, j->anchor);
        j->error = server_push(L, j->io, &a->fd);
    }
    if (j->error)
        job_fail(L, j, a->subject.memory);
    else
        job_resolve(L, j, 1);
}

// ---- Both ----

#define ATTEMPT_TYPE(name, task)                                                                   \
    {                                                                                              \
        .what = (name), .size = sizeof(attempt), .run = (task), .cancel = job_abandon,             \
        .stop = attempt_stop, .destroy = attempt_destroy                                           \
    }

static const job_type connect_type = ATTEMPT_TYPE("connect", connect_settle);
static const job_type listen_type = ATTEMPT_TYPE("listen", listen_settle);

static void use_addresses(attempt *a, struct addrinfo *first, int error, lh_queue_kind queue) {
    a->next = error ? NULL : first;
    a->job.error = error;
    if (a->job.type == &connect_type)
        connect_next(a, queue);
    else
        job_queue(&a->job, queue);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int error, struct addrinfo *first) {
    attempt *a = lookup->data;
    a->looking_up = false;
    if (a->job.id) use_addresses(a, first, error, LH_POLL);
    job_unref(a);
}

static void resolve(attempt *a, const char *host, const char *port) {
    uv_loop_t *uv = &a->job.io->uv;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    // An address in digits needs no look-up, and so no thread.
    int error = uv_getaddrinfo(uv, &a->lookup, NULL, host, port, &hints);
    if (error == UV_EAI_NONAME) {
        hints.ai_flags = 0;
        error = uv_getaddrinfo(uv, &a->lookup, on_resolved, host, port, &hints);
        a->looking_up = error == 0;
    }
    if (a->looking_up)
        a->lookup.data = job_ref(&a->job);
    else
        use_addresses(a, a->lookup.addrinfo, error, LH_PENDING);
}

static void use_path(attempt *a, const char *path) {
    bool fits = strlen(path) < sizeof a->path.sun_path;
    if (fits) memcpy(a->path.sun_path, path, strlen(path));
    a->path.sun_family = AF_UNIX;
    a->local = (struct addrinfo){
        .ai_family = AF_UNIX, .ai_addr = (struct sockaddr *)&a->path, .ai_addrlen = sizeof a->path};
    use_addresses(a, &a->local, fits ? 0 : UV_ENAMETOOLONG, LH_PENDING);
}

// The arguments are a host and a port, or a path; then the handler, if `handler` is its index.
static int start(lua_State *L, const job_type *type, bool has_port, int handler) {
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

    attempt *a = job_new(L, backend_get(L), type);
    if (!a) return 1;
    a->fd = -1;
    if (handler) {
        lua_pushvalue(L, handler);
        a->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    bytes_append(&a->subject, subject, strlen(subject) + 1); // an error can do without it
    if (has_port)
        resolve(a, name, port);
    else
        use_path(a, name);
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
