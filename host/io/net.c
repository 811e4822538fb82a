// loophost.net: from a name and a port, or a path, to a socket that is connected or listens.
#include "io/conduit.h"
#include "io/network.h"
#include "io/readiness.h"
#include "io/server.h"
#include "io/values.h"

#include <string.h>

// One call of connect, listen or lookup. The first two try each address of the name in turn.
typedef struct Attempt {
    IoJob job;     // for listen, its anchor is the handler
    Bytes subject; // the path, or the host and port
    uv_getaddrinfo_t lookup;
    bool looking_up, has_reclaimed;
    const struct addrinfo *first, *next;
    AnyStream *socket;
    Network *network; // if it was called in a scenario
    End *end;         // in place of the socket, if it is in memory
} Attempt;

// The one address of a path.
static const struct addrinfo local_address;

static void drop_socket(Attempt *attempt) {
    handle_close(attempt->socket);
    network_drop(attempt->end);
    attempt->socket = NULL;
    attempt->end = NULL;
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

// Whether the attempt has failed for want of descriptors, and may start over after a collection.
static bool starts_over(lua_State *L, Attempt *attempt) {
    if (attempt->has_reclaimed) return false;
    attempt->has_reclaimed = true;
    attempt->next = attempt->first;
    IoJob *job = &attempt->job;
    return backend_reclaim_descriptors(L, job->io, job->error) && job->id;
}

// ---- connect ----

static void connect_next(Attempt *attempt, lh_queue_kind queue);

static void on_connected(uv_connect_t *request, int error) {
    Attempt *attempt = request->data;
    bool is_dropped = uv_is_closing((uv_handle_t *)request->handle);
    free(request);
    if (is_dropped) return;
    attempt->job.error = error;
    if (error)
        connect_next(attempt, LH_POLL);
    else
        job_queue(&attempt->job, LH_POLL);
}

static int connect_to(Attempt *attempt, const struct sockaddr *address) {
    char name[SOCKET_NAME_SIZE];
    if (!address && !socket_name(attempt->subject.memory, name)) return UV_ENAMETOOLONG;
    AnyStream *socket = conduit_new(attempt->job.io, address ? UV_TCP : UV_NAMED_PIPE);
    attempt->socket = socket;
    uv_connect_t *request = socket ? malloc(sizeof *request) : NULL;
    if (!request) return UV_ENOMEM;
    request->data = attempt;
    int error = address ? uv_tcp_nodelay(&socket->tcp, true) : 0;
    if (!address)
        uv_pipe_connect(request, &socket->pipe, name, on_connected);
    else if (!error)
        error = uv_tcp_connect(request, &socket->tcp, address, on_connected);
    if (error) free(request);
    return error ? error : socket_early_error(socket);
}

static void connect_next(Attempt *attempt, lh_queue_kind queue) {
    for (drop_socket(attempt); attempt->next; drop_socket(attempt)) {
        const struct sockaddr *address = attempt->next->ai_addr;
        attempt->next = attempt->next->ai_next;
        attempt->job.error = connect_to(attempt, address);
        if (!attempt->job.error) return;
    }
    // A search varies when a refusal comes, as from a server of the scenario that has closed.
    bool is_refused = attempt->job.error == UV_ECONNREFUSED || attempt->job.error == UV_ENOENT;
    if (is_refused && network_varies(attempt->network, attempt->job.io))
        attempt->end = network_connect(attempt->network, &attempt->job, NULL, NULL);
    if (!attempt->end) job_queue(&attempt->job, queue);
}

// False unless one of the addresses is that of a server of the running scenario.
static bool connect_in_memory(Attempt *attempt) {
    Backend *io = attempt->job.io;
    const void *scenario = network_scenario(attempt->network, io);
    for (const struct addrinfo *at = attempt->first; scenario && at; at = at->ai_next) {
        Endpoint *endpoint = endpoint_find(io, at->ai_addr, attempt->subject.memory);
        if (!endpoint || endpoint->scenario != scenario) continue;
        attempt->end = network_connect(attempt->network, &attempt->job, endpoint, at->ai_addr);
        return attempt->end != NULL;
    }
    return false;
}

static void connect_settle(lua_State *L, IoJob *job) {
    Attempt *attempt = (Attempt *)job;
    if (job->error == 0) {
        if (attempt->end)
            network_push(L, job->io, &attempt->end, 0);
        else
            conduit_push(L, job->io, &attempt->socket, 0);
        job_resolve(L, job, 1);
    } else if (starts_over(L, attempt)) {
        connect_next(attempt, LH_PENDING);
    } else {
        job_fail(L, job, attempt->subject.memory);
    }
}

// ---- listen ----

static void listen_settle(lua_State *L, IoJob *job) {
    Attempt *attempt = (Attempt *)job;
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    for (const struct addrinfo *at = attempt->first; at; at = at->ai_next) {
        do job->error = server_push(L, job->io, at->ai_addr, attempt->subject.memory);
        while (job->error == UV_EMFILE && starts_over(L, attempt));
        // A name may stand for a kind of address that this host lacks, but a port that is taken at
        // one address must not be served at another.
        if (job->error != UV_EADDRNOTAVAIL && job->error != UV_EAFNOSUPPORT) break;
    }
    if (job->error)
        job_fail(L, job, attempt->subject.memory);
    else
        job_resolve(L, job, 1);
}

// ---- lookup ----

// Resolves with the list of addresses. A file of hosts may name one twice, so a set is kept too.
static void lookup_settle(lua_State *L, IoJob *job) {
    const Attempt *attempt = (Attempt *)job;
    if (job->error) {
        job_fail(L, job, attempt->subject.memory);
        return;
    }
    lua_newtable(L);
    lua_newtable(L);
    int list = lua_gettop(L), seen = list - 1;
    for (const struct addrinfo *at = attempt->first; at; at = at->ai_next, lua_settop(L, list)) {
        struct sockaddr_storage address = {0};
        memcpy(&address, at->ai_addr, at->ai_addrlen);
        if (!push_address(L, &address)) continue;
        const char *host = lua_tostring(L, list + 1);
        if (lua_getfield(L, seen, host) != LUA_TNIL) continue;
        lua_pushboolean(L, true);
        lua_setfield(L, seen, host);
        lua_settop(L, list + 1);
        lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    }
    job_resolve(L, job, 1);
}

// ---- All three ----

#define ATTEMPT_TYPE(name, task)                                                                   \
    {                                                                                              \
        .what = (name), .size = sizeof(Attempt), .run = (task), .cancel = job_abandon,             \
        .stop = attempt_stop, .destroy = attempt_destroy                                           \
    }

static const IoJobType connect_type = ATTEMPT_TYPE("connect", connect_settle);
static const IoJobType listen_type = ATTEMPT_TYPE("listen", listen_settle);
static const IoJobType lookup_type = ATTEMPT_TYPE("lookup", lookup_settle);

static void use_addresses(Attempt *attempt, const struct addrinfo *first, int error,
                          lh_queue_kind queue) {
    attempt->first = attempt->next = error ? NULL : first;
    attempt->job.error = error;
    if (attempt->job.type != &connect_type)
        job_queue(&attempt->job, queue);
    else if (!connect_in_memory(attempt))
        connect_next(attempt, queue);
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
    lh_queue_kind queue = LH_PENDING;
    if (error == UV_EAI_NONAME) {
        // Nor does a scenario wait for a thread to find localhost: no key could repeat that.
        bool is_prompt = attempt->network && strcmp(host, "localhost") == 0;
        hints.ai_flags = 0;
        error = uv_getaddrinfo(uv, &attempt->lookup, is_prompt ? NULL : on_resolved, host, port,
                               &hints);
        attempt->looking_up = error == 0 && !is_prompt;
        if (is_prompt && !network_varies(attempt->network, attempt->job.io)) queue = LH_POLL;
    }
    if (attempt->looking_up)
        attempt->lookup.data = job_ref(&attempt->job);
    else
        use_addresses(attempt, attempt->lookup.addrinfo, error, queue);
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
    check_no_more(L, handler ? handler : 2);
    if (handler && !lua_isfunction(L, handler) &&
        luaL_getmetafield(L, handler, "__call") == LUA_TNIL) {
        luaL_typeerror(L, handler, "function");
    }
    if (has_port) {
        port = lua_pushfstring(L, "%I", number);
        subject = lua_pushfstring(L, strchr(name, ':') ? "[%s]:%s" : "%s:%s", name, port);
    }

    Network *network = network_find(L, backend_get(L));
    Attempt *attempt = job_new(L, backend_get(L), type);
    if (!attempt) return 1;
    attempt->network = network;
    if (handler) {
        lua_pushvalue(L, handler);
        attempt->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    int error = bytes_append(&attempt->subject, subject, strlen(subject) + 1) ? 0 : UV_ENOMEM;
    if (has_port && !error)
        resolve(attempt, name, port);
    else
        use_addresses(attempt, &local_address, error, LH_PENDING);
    return 1;
}

static int net_connect(lua_State *L) {
    if (lua_isfunction(L, 2)) check_no_more(L, 1);
    return start(L, &connect_type, !lua_isnoneornil(L, 2), 0);
}

static int net_listen(lua_State *L) {
    bool has_port = lua_gettop(L) > 2 || lua_isnumber(L, 2);
    return start(L, &listen_type, has_port, has_port ? 3 : 2);
}

static int net_lookup(lua_State *L) {
    luaL_argcheck(L, lua_type(L, 1) == LUA_TSTRING, 1, "expected a host, such as \"localhost\"");
    const char *name = check_text(L, 1);
    luaL_argcheck(L, name[0], 1, "the host is empty");
    check_no_more(L, 1);
    Attempt *attempt = job_new(L, backend_get(L), &lookup_type);
    if (attempt && bytes_append(&attempt->subject, name, strlen(name) + 1))
        resolve(attempt, name, NULL);
    else if (attempt)
        use_addresses(attempt, NULL, UV_ENOMEM, LH_PENDING);
    return 1;
}

int luaopen_loophost_net(lua_State *L) {
    static const luaL_Reg functions[] = {{"connect", net_connect},   {"listen", net_listen},
                                         {"lookup", net_lookup},     {"readable", net_readable},
                                         {"writable", net_writable}, {NULL, NULL}};
    backend_new_module(L, functions);
    return 1;
}
