#include "io/backend.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <unistd.h>

#define BACKEND_KEY "loophost.io"

enum { NAP_MS = 1 }; // between two looks, when there is no way to be woken

static void free_handle(uv_handle_t *handle) { free(handle); }

void handle_close(void *handle) {
    if (handle) uv_close(handle, free_handle);
}

int handle_new_poll(Backend *io, int fd, void *owner, uv_poll_t **handle) {
    uv_poll_t *made = malloc(sizeof *made);
    int error = made ? uv_poll_init(&io->uv, made, fd) : UV_ENOMEM;
    if (error) {
        free(made);
        return error;
    }
    made->data = owner;
    *handle = made;
    return 0;
}

// libuv aborts when it closes a descriptor below 3, so it must never be given one.
static void fill_standard_descriptors(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
    }
}

static int start(Backend *io) {
    if (io->started) return 0;
    fill_standard_descriptors();
    int error = uv_loop_init(&io->uv);
    if (error) return error;
    io->scratch = malloc(SCRATCH_SIZE);
    error = io->scratch ? uv_async_init(&io->uv, &io->wakeup, NULL) : UV_ENOMEM;
    if (error) {
        free(io->scratch);
        uv_loop_close(&io->uv);
        return error;
    }
    uv_timer_init(&io->uv, &io->deadline);
    io->started = true;
    if (io->woken) uv_async_send(&io->wakeup);
    return 0;
}

// Before 1.45 a timer can fire ahead of the wait, which would then have no limit.
static void on_deadline(uv_timer_t *timer) { uv_stop(timer->loop); }

// Unlike libuv's own wait, this one takes fractions of a millisecond, and ends at a signal. Returns
// whether libuv may have work.
static bool wait_on_descriptor(Backend *io, double ms) {
    uv_update_time(&io->uv);
    int limit = uv_backend_timeout(&io->uv); // 0 while it has watchers to register
    bool is_cut = limit >= 0 && (ms < 0 || limit < ms);
    if (is_cut) ms = limit;
    if (ms == 0) return true;
    struct timespec span = {(time_t)(ms / 1000), (long)(fmod(ms, 1000) * 1e6)};
    struct pollfd events = {.fd = uv_backend_fd(&io->uv), .events = POLLIN};
    return ppoll(&events, 1, ms < 0 ? NULL : &span, NULL) != 0 || is_cut;
}

static void backend_poll(void *data, double ms) {
    Backend *io = data;
    if (start(io) != 0) {
        // Only the host's own holds are waited for, and nothing can wake us: nap.
        if (ms != 0) uv_sleep(NAP_MS);
    } else if (!io->has_host || (ms >= 0 && ms < 1)) {
        if (ms == 0 || wait_on_descriptor(io, ms)) uv_run(&io->uv, UV_RUN_NOWAIT);
    } else if (ms < 0) {
        uv_run(&io->uv, UV_RUN_ONCE);
    } else {
        // libuv counts whole milliseconds. The loop comes back for the fraction.
        uv_update_time(&io->uv);
        uv_timer_start(&io->deadline, on_deadline, (uint64_t)fmin(ms, INT32_MAX), 0);
        uv_run(&io->uv, UV_RUN_ONCE);
        uv_timer_stop(&io->deadline);
    }
}

static void backend_wake(void *data) {
    Backend *io = data;
    io->woken = true;
    if (io->started) uv_async_send(&io->wakeup);
}

static double backend_stand_by(void *data, void (*on_wake)(void *user), void *user) {
    Backend *io = data;
    if (!io->started) return -1;
    uv_update_time(&io->uv);
    int limit = uv_backend_timeout(&io->uv);
    if (limit == 0 || lookout_arm(&io->lookout, uv_backend_fd(&io->uv), on_wake, user))
        return limit;
    return NAP_MS;
}

static bool backend_watch(void *data, const char *name, bool wanted) {
    Backend *io = data;
    return !io->in_worker && start(io) == 0 && signals_watch(io, name, wanted);
}

static void close_leftover(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle)) handle_close(handle);
}

static void backend_close(void *data) {
    Backend *io = data;
    io->loop = NULL;
    bytes_free(&io->encoded);
    if (!atomic_exchange(&io->started, false)) return;
    lookout_stop(&io->lookout);
    uv_close((uv_handle_t *)&io->deadline, NULL);
    uv_close((uv_handle_t *)&io->wakeup, NULL);
    uv_walk(&io->uv, close_leftover, NULL);
    uv_run(&io->uv, UV_RUN_DEFAULT); // waits for what the thread pool still has
    uv_loop_close(&io->uv);
    free(io->scratch);
}

// Pushes the state's back end, and makes it if there is none.
static int push_backend(lua_State *L) {
    if (lua_getfield(L, LUA_REGISTRYINDEX, BACKEND_KEY) == LUA_TUSERDATA) {
        const Backend *io = lua_touserdata(L, -1);
        if (io->loop) return 1;
    }
    lh_loop *loop = lh_get(L);
    if (!loop) return luaL_error(L, "the loop has been freed");

    const luaL_Reg modules[] = {{"loophost.fs", luaopen_loophost_fs},
                                {"loophost.net", luaopen_loophost_net},
                                {"loophost.process", luaopen_loophost_process},
                                {"loophost.worker", luaopen_loophost_worker},
                                {NULL, NULL}};
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(L, modules, 0);
    lua_pop(L, 1);

    Backend *io = lua_newuserdatauv(L, sizeof *io, 1);
    *io = (Backend){0};
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, 1); // objects of a loop that was freed still point to its back end
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, BACKEND_KEY);
    lh_backend functions = {backend_poll,  backend_wake,     backend_watch,
                            backend_close, backend_stand_by, io};
    if (!lh_set_backend(loop, &functions)) return luaL_error(L, "the loop has another back end");
    io->loop = loop;
    return 1;
}

bool lh_open_io(lh_loop *loop) {
    lua_State *L = lh_state(loop);
    if (!L || !lua_checkstack(L, 2)) return false;
    lua_pushcfunction(L, push_backend);
    bool opened = lua_pcall(L, 0, 1, 0) == LUA_OK;
    if (opened) ((Backend *)lua_touserdata(L, -1))->has_host = true;
    lua_pop(L, 1);
    return opened;
}

// libuv joins its pool as the process exits, so a call that waits on a pipe must be given up first.
static int free_and_exit(lua_State *L) {
    if (!lua_isboolean(L, 1)) luaL_optinteger(L, 1, 0);
    lh_free(lh_get(L));
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 0);
    return 0;
}

// A host frees its loop before it exits; the stock interpreter does not know of one.
static void guard_exit(lua_State *L) {
    int top = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, "os") == LUA_TTABLE && lua_getfield(L, -1, "exit") == LUA_TFUNCTION) {
        lua_pushcclosure(L, free_and_exit, 1);
        lua_setfield(L, -2, "exit");
    }
    lua_settop(L, top);
}

Backend *backend_open(lua_State *L) {
    // Under the stock interpreter, an I/O module may be the first that is required.
    if (!lh_get(L)) {
        luaL_requiref(L, "loophost", luaopen_loophost, false);
        lua_pop(L, 1);
    }
    push_backend(L);
    Backend *io = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (!io->has_host && !io->started) guard_exit(L);
    int error = start(io);
    if (error) luaL_error(L, "cannot start I/O: %s", uv_strerror(error));
    return io;
}

Backend *backend_new_module(lua_State *L, const luaL_Reg *functions) {
    Backend *io = backend_open(L);
    lua_newtable(L);
    push_backend(L);
    luaL_setfuncs(L, functions, 1);
    return io;
}
