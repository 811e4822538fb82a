#include "io/server.h"

#include "io/conduit.h"
#include "io/network.h"
#include "io/stream_state.h"
#include "io/values.h"

#include <string.h>

enum { ACCEPTS_PER_TURN = 64, RETRY_MS = 50, RETRIES_PER_COLLECTION = 20 };

typedef struct Server {
    IoJob job; // its anchor is the handler
    SocketListener *listener;
    AnyStream *peer; // the handle for the next client
    End *caller;     // the same, for one in memory
    uv_timer_t *retry;
    unsigned failures; // in this spell, which is reported once
    Network *network;  // if it listens in a scenario
    Endpoint endpoint;
    Bytes path;
} Server;

static void server_stop(IoJob *job) {
    Server *server = (Server *)job;
    if (server->listener) listener_close(server->listener);
    handle_close(server->retry);
    handle_close(server->peer);
    network_drop(server->caller);
    if (server->network) network_close_endpoint(server->network, &server->endpoint);
    server->peer = NULL;
    server->caller = NULL;
    list_leave(&server->endpoint.link);
}

static void server_destroy(IoJob *job) { bytes_free(&((Server *)job)->path); }

static void on_client(void *data) {
    Server *server = data;
    if (server->job.queued)
        listener_watch(server->listener, false); // or a paused scope would make the loop spin
    job_queue_many(&server->job, LH_POLL, server->endpoint.batch);
    if (server->endpoint.batch < ACCEPTS_PER_TURN) server->endpoint.batch *= 2;
}

static void on_retry(uv_timer_t *timer) { job_queue(timer->data, LH_POLL); }

static int describe_failure(lua_State *L) {
    lua_pushfstring(L, "connection handler failed: %s", luaL_tolstring(L, 1, NULL));
    return 1;
}

static void do_nothing(lua_State *L, void *data) { (void)L, (void)data; }

// Whether the peer has closed or its scope is being stopped, in which it stays open for the
// clean-up. Either way, the loop takes no more work for it.
static bool is_stopped(IoJob *peer) {
    return !lh_queue_as(peer->io->loop, peer->id, LH_MICROTASK, (lh_callback){.run = do_nothing});
}

// The stack has `true`, or `false`, the reason and a traceback.
static void after_handler(lua_State *L, void *peer) {
    if (lua_toboolean(L, 1)) return;
    lua_pushliteral(L, "code");
    bool has_code = lua_istable(L, 2) && lua_rawget(L, 2) == LUA_TSTRING;
    const char *code = has_code ? lua_tostring(L, -1) : "EHANDLER";
    // A shutdown leaves the peers of no scope as they are, but no line has raised its ECANCELED.
    if (strcmp(code, "ECANCELED") == 0 && (lua_rawlen(L, 3) == 0 || is_stopped(peer))) return;
    ((Stream *)peer)->is_hurried = true;
    stream_close(peer);
    lua_pushcfunction(L, describe_failure);
    lua_pushvalue(L, 2);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) lua_pushliteral(L, "connection handler failed");
    wrap_error(L, code);
    lua_pushvalue(L, 2);
    lua_setfield(L, -2, "cause");
    lua_pushvalue(L, 3);
    lua_setfield(L, -2, "traceback");
    make_nonfatal(L);
    lua_error(L);
}

// Out of descriptors, most likely. The clients wait in the system's queue until one is free.
static void back_off(lua_State *L, Server *server, int error) {
    listener_watch(server->listener, false);
    uv_update_time(&server->job.io->uv);
    uv_timer_start(server->retry, on_retry, RETRY_MS, 0);
    if (server->failures++ > 0) return;
    push_system_error(L, error, "accept", NULL);
    make_nonfatal(L);
    lua_error(L);
}

static int accept_peer(Server *server) {
    uv_handle_type type = listener_handle(server->listener)->handle.type;
    if (!server->peer) server->peer = conduit_new(server->job.io, type);
    return server->peer ? listener_accept(server->listener, server->peer) : UV_ENOMEM;
}

// Calls the handler with the peer, which are on the stack.
static void serve(lua_State *L, Stream *peer) {
    lh_callback done = {after_handler, job_unref, job_ref(&peer->job)};
    if (!lh_call(peer->job.io->loop, L, 1, done)) luaL_error(L, "not enough memory");
}

static void accept_in_memory(lua_State *L, Server *server) {
    listener_watch(server->listener, true);
    lua_rawgeti(L, LUA_REGISTRYINDEX, server->job.anchor);
    network_drop(server->caller); // memory was lacking for it
    server->caller = network_accept(server->network, &server->endpoint);
    if (server->caller) serve(L, network_push(L, server->job.io, &server->caller, STREAM_PEER));
}

static void server_accept(lua_State *L, IoJob *job) {
    Server *server = (Server *)job;
    if (server->endpoint.waiting) {
        accept_in_memory(L, server);
        return;
    }
    // One that memory was lacking for is served now.
    bool has_peer = server->peer && uv_is_readable(&server->peer->stream);
    int error = has_peer ? 0 : accept_peer(server);
    if (server->failures % RETRIES_PER_COLLECTION == 0 &&
        backend_reclaim_descriptors(L, job->io, error)) {
        if (!job->id) return; // a finalizer has closed it
        error = accept_peer(server);
    }
    if (error) server->endpoint.batch = 1;
    if (error && error != UV_EAGAIN && error != UV_ECONNABORTED) {
        back_off(L, server, error);
        return;
    }
    listener_watch(server->listener, true);
    if (error == UV_EAGAIN) server->failures = 0;
    if (error) return;

    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    Stream *peer = conduit_push(L, job->io, &server->peer, STREAM_PEER);
    ticket_give(L, &server->endpoint, peer);
    serve(L, peer);
}

static const IoJobType server_type = {.what = "server",
                                      .size = sizeof(Server),
                                      .is_hold = true,
                                      .run = server_accept,
                                      .cancel = job_abandon,
                                      .stop = server_stop,
                                      .destroy = server_destroy};

static const ObjectClass server_class;

static int method_address(lua_State *L) {
    const Server *server = object_check(L, &server_class);
    if (lua_pushstring(L, server->endpoint.path)) return 1;
    return push_address(L, &server->endpoint.address);
}

static int meta_close(lua_State *L) {
    job_clear(L, object_check(L, &server_class));
    return 0;
}

static int method_close(lua_State *L) {
    IoJob *job = object_check(L, &server_class);
    check_no_more(L, 1);
    job_clear(L, job);
    lua_pushnil(L);
    settle_later(L, job->io, LH_CLOSE, true);
    return 1;
}

static const luaL_Reg methods[] = {
    {"address", method_address}, {"close", method_close}, {NULL, NULL}};

static const ObjectClass server_class = {"loophost.server", methods, meta_close, false};

int server_push(lua_State *L, Backend *io, const struct sockaddr *address, const char *path) {
    Network *network = network_find(L, io);
    IoJob **slot = object_new(L, &server_class);
    Server *server = job_new(L, io, &server_type);
    *slot = job_ref(&server->job);
    lua_pushvalue(L, -2);
    server->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    server->endpoint.batch = 1;

    char space[SOCKET_NAME_SIZE];
    const char *name = address ? "" : socket_name(path, space);
    server->retry = timer_new(io, server);
    bool has_memory =
        server->retry && (address || bytes_append(&server->path, path, strlen(path) + 1));
    int error = !has_memory ? UV_ENOMEM
                : name ? listener_open(&io->uv, address, name, on_client, server, &server->listener)
                       : UV_ENAMETOOLONG;
    if (error) {
        job_clear(L, &server->job);
        lua_pop(L, 1);
        return error;
    }
    if (address) {
        uv_tcp_getsockname(&listener_handle(server->listener)->tcp,
                           (struct sockaddr *)&server->endpoint.address,
                           &(int){sizeof server->endpoint.address});
    }
    server->network = network;
    server->endpoint.scenario = network_scenario(network, io);
    server->endpoint.notify = on_client;
    server->endpoint.server = &server->job;
    server->endpoint.path = server->path.memory;
    list_add_before(&io->endpoints, &server->endpoint.link);
    listener_watch(server->listener, true);
    return 0;
}
