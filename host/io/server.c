#include "io/server.h"

#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"

#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 64, RETRY_MS = 50 };

typedef struct server {
    job job; // its anchor is the handler
    int fd;
    int accepted; // until a stream has taken it
    int batch;    // how many to try for in a turn; it grows while they all succeed
    uv_poll_t *poll;
    uv_timer_t *retry;
    bool watching;
    bool failing; // and reported, which is done once for each spell
    struct sockaddr_storage address;
} server;

static void server_stop(job *j) {
    server *s = (server *)j;
    handle_close(s->poll);
    handle_close(s->retry);
    close_descriptor(&s->fd);
    close_descriptor(&s->accepted);
    if (s->address.ss_family == AF_UNIX) unlink(((struct sockaddr_un *)&s->address)->sun_path);
}

static void on_connection(uv_poll_t *handle, int status, int events);

static void watch(server *s, bool wanted) {
    if (wanted != s->watching) uv_poll_start(s->poll, wanted ? UV_READABLE : 0, on_connection);
    s->watching = wanted;
}

static void on_connection(uv_poll_t *handle, int status, int events) {
    (void)events;
    server *s = handle->data;
    if (status < 0 || s->job.queued) watch(s, false); // or a paused scope would make the loop spin
    job_queue_many(&s->job, LH_POLL, s->batch);
    if (s->batch < ACCEPTS_PER_TURN) s->batch *= 2;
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
    bool ended_with_scope = strcmp(code, "ECANCELED") == 0 && !((job *)peer)->id;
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
static void back_off(lua_State *L, server *s, int error) {
    watch(s, false);
    uv_update_time(&s->job.io->uv);
    uv_timer_start(s->retry, on_retry, RETRY_MS, 0);
    if (s->failing) return;
    s->failing = true;
    push_system_error(L, error, "accept", NULL);
    make_nonfatal(L);
    lua_error(L);
}

static void server_accept(lua_State *L, job *j) {
    server *s = (server *)j;
    close_descriptor(&s->accepted);
    int fd = (int)or_errno(accept4(s->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (fd < 0) s->batch = 1;
    if (fd < 0 && fd != UV_EAGAIN && fd != UV_ECONNABORTED) {
        back_off(L, s, fd);
        return;
    }
    watch(s, true);
    if (fd == UV_EAGAIN) s->failing = false;
    if (fd < 0) return;

    s->accepted = fd;
    lua_rawgeti(L, LUA_REGISTRYINDEX, j->anchor);
    int flags = STREAM_READS | STREAM_WRITES | STREAM_SOCKET | STREAM_PEER;
    job *peer = stream_push(L, j->io, &s->accepted, flags);
    if (!lh_call(j->io->loop, L, 1, (lh_callback){after_handler, job_unref, job_ref(peer)}))
        luaL_error(L, "not enough memory");
}

static const job_type server_type = {.what = "server",
                                     .size = sizeof(server),
                                     .is_hold = true,
                                     .run = server_accept,
                                     .cancel = job_abandon,
                                     .stop = server_stop};

static const object_class server_class;

static int method_address(lua_State *L) {
    const server *s = object_check(L, &server_class);
    return push_address(L, &s->address);
}

static int meta_close(lua_State *L) {
    job_clear(L, object_check(L, &server_class));
    return 0;
}

static int method_close(lua_State *L) {
    job *j = object_check(L, &server_class);
    job_clear(L, j);
    lua_pushnil(L);
    settle_later(L, j->io, LH_CLOSE, true);
    return 1;
}

static const luaL_Reg methods[] = {
    {"address", method_address}, {"close", method_close}, {NULL, NULL}};

static const object_class server_class = {"loophost.server", methods, meta_close, false};

int server_push(lua_State *L, backend *io, int *fd) {
    job **slot = object_new(L, &server_class);
    server *s = job_new(L, io, &server_type);
    *slot = job_ref(&s->job);
    s->fd = *fd;
    *fd = s->accepted = -1;
    s->batch = 1;
    getsockname(s->fd, (struct sockaddr *)&s->address, &(socklen_t){sizeof s->address});

    s->retry = malloc(sizeof *s->retry);
    if (s->retry) {
        uv_timer_init(&io->uv, s->retry);
        s->retry->data = s;
    }
    int error = s->retry ? handle_new_poll(io, s->fd, s, &s->poll) : UV_ENOMEM;
    if (error) {
        job_clear(L, &s->job);
        return error;
    }
    lua_insert(L, -2);
    s->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    watch(s, true);
    return 0;
}
