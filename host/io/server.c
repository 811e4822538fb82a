#include "io/server.h"

#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"

#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 64, RETRY_MS = 50 };

typedef struct Server {
    IoJob job; // its anchor is the handler
    int fd;
    int accepted; // until a stream has taken it
    int batch;    // how many to try for in a turn; it grows while they all succeed
    uv_poll_t *poll;
    uv_timer_t *retry;
    bool watching;
    bool failing; // and reported, which is done once for each spell
    struct sockaddr_storage address;
} Server;

static void server_stop(IoJob *job) {
    Server *server = (Server *)job;
    handle_close(server->poll);
    handle_close(server->retry);
    close_descriptor(&server->fd);
    close_descriptor(&server->accepted);
    if (server->address.ss_family == AF_UNIX)
        unlink(((struct sockaddr_un *)&server->address)->sun_path);
}

static void on_connection(uv_poll_t *handle, int status, int events);

static void watch(Server *server, bool wanted) {
    if (wanted != server->watching)
        uv_poll_start(server->poll, wanted ? UV_READABLE : 0, on_connection);
    server->watching = wanted;
}

static void on_connection(uv_poll_t *handle, int status, int events) {
    (void)events;
    Server *server = handle->data;
    if (status < 0 || server->job.queued)
        watch(server, false); // or a paused scope would make the loop spin
    job_queue_many(&server->job, LH_POLL, server->batch);
    if (server->batch < ACCEPTS_PER_TURN) server->batch *= 2;
}

static void on_retry(uv_timer_t *timer) { job_queue(timer->data, LH_POLL); }

static int describe_failure(lua_State *L) {
    lua_pushfstring(L, "connection handler failed: %s", luaL_tolstring(L, 1, NULL));
    return 1;
}

// The stack has `true`, or `false`, the reason and a traceback.
static void after_handler(lua_State *L, void *peer) {
    if (lua_toboolean(L, 1)) return;
    lua_pushliteral(L, "code");
    bool has_code = lua_istable(L, 2) && lua_rawget(L, 2) == LUA_TSTRING;
    const char *code = has_code ? lua_tostring(L, -1) : "EHANDLER";
    bool ended_with_scope = strcmp(code, "ECANCELED") == 0 && !((IoJob *)peer)->id;
    if (ended_with_scope) return;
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
    watch(server, false);
    uv_update_time(&server->job.io->uv);
    uv_timer_start(server->retry, on_retry, RETRY_MS, 0);
    if (server->failing) return;
    server->failing = true;
    push_system_error(L, error, "accept", NULL);
    make_nonfatal(L);
    lua_error(L);
}

static void server_accept(lua_State *L, IoJob *job) {
    Server *server = (Server *)job;
    close_descriptor(&server->accepted);
    int fd = (int)or_errno(accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (fd < 0) server->batch = 1;
    if (fd < 0 && fd != UV_EAGAIN && fd != UV_ECONNABORTED) {
        back_off(L, server, fd);
        return;
    }
    watch(server, true);
    if (fd == UV_EAGAIN) server->failing = false;
    if (fd < 0) return;

    server->accepted = fd;
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    int flags = STREAM_READS | STREAM_WRITES | STREAM_SOCKET | STREAM_PEER;
    IoJob *peer = stream_push(L, job->io, &server->accepted, flags);
    if (!lh_call(job->io->loop, L, 1, (lh_callback){after_handler, job_unref, job_ref(peer)}))
        luaL_error(L, "not enough memory");
}

static const IoJobType server_type = {.what = "server",
                                      .size = sizeof(Server),
                                      .is_hold = true,
                                      .run = server_accept,
                                      .cancel = job_abandon,
                                      .stop = server_stop};

static const ObjectClass server_class;

static int method_address(lua_State *L) {
    const Server *server = object_check(L, &server_class);
    return push_address(L, &server->address);
}

static int meta_close(lua_State *L) {
    job_clear(L, object_check(L, &server_class));
    return 0;
}

static int method_close(lua_State *L) {
    IoJob *job = object_check(L, &server_class);
    job_clear(L, job);
    lua_pushnil(L);
    settle_later(L, job->io, LH_CLOSE, true);
    return 1;
}

static const luaL_Reg methods[] = {
    {"address", method_address}, {"close", method_close}, {NULL, NULL}};

static const ObjectClass server_class = {"loophost.server", methods, meta_close, false};

int server_push(lua_State *L, Backend *io, int *fd) {
    IoJob **slot = object_new(L, &server_class);
    Server *server = job_new(L, io, &server_type);
    *slot = job_ref(&server->job);
    server->fd = *fd;
    *fd = server->accepted = -1;
    server->batch = 1;
    getsockname(server->fd, (struct sockaddr *)&server->address,
                &(socklen_t){sizeof server->address});

    server->retry = malloc(sizeof *server->retry);
    if (server->retry) {
        uv_timer_init(&io->uv, server->retry);
        server->retry->data = server;
    }
    int error = server->retry ? handle_new_poll(io, server->fd, server, &server->poll) : UV_ENOMEM;
    if (error) {
        job_clear(L, &server->job);
        return error;
    }
    lua_insert(L, -2);
    server->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    watch(server, true);
    return 0;
}
