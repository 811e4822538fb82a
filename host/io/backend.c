#include "io/backend.h"

#include "io/batch.h"
#include "io/idle.h"
#include "io/signals.h"
#include "io/values.h"
#include "port/descriptor.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define BACKEND_KEY "loophost.io"

enum { NAP_MS = 1 }; // between two looks, when there is no way to be woken

uv_timer_t *timer_new(Backend *io, void *data) {
    uv_timer_t *timer = malloc(sizeof *timer);
    if (!timer) return NULL;
    uv_timer_init(&io->uv, timer);
    timer->data = data;
    return timer;
}

int handle_new_poll(Backend *io, uv_os_sock_t socket, void *owner, uv_poll_t **handle) {
    uv_poll_t *made = malloc(sizeof *made);
    int error = made ? uv_poll_init_socket(&io->uv, made, socket) : UV_ENOMEM;
    if (error) {
        free(made);
        return error;
    }
    made->data = owner;
    *handle = made;
    return 0;
}

// ---- Work that outlives its promise ----

void backend_report_text(Backend *io, const char *message) {
    bytes_append(&io->reports, message, strlen(message) + 1);
}

void backend_report(Backend *io, int error, const char *what, const char *subject) {
    char message[SYSTEM_ERROR_SIZE];
    describe_system_error(message, error, what, subject);
    backend_report_text(io, message);
}

static void pass_on_reports(Backend *io, lh_loop *loop) {
    Bytes reports = bytes_take(&io->reports);
    for (size_t at = 0; at < reports.size; at += strlen(reports.memory + at) + 1) {
        io->has_reported = true;
        lh_report(loop, reports.memory + at);
    }
    bytes_free(&reports);
}

static void take_polling_hold(lua_State *L, void *data) {
    (void)L;
    Backend *io = data;
    io->polling_hold = lh_hold(io->loop, "clean-up", (lh_callback){0});
    lh_set_ref(io->loop, io->polling_hold, false);
}

void backend_keep_polling(Backend *io) {
    if (io->loop && (io->unfinished || io->reports.size) &&
        !lh_is_pending(io->loop, io->polling_hold))
        lh_enter(io->loop, NULL, (lh_callback){take_polling_hold, NULL, io});
}

// ---- Descriptors ----

bool backend_reclaim_descriptors(lua_State *L, Backend *io, int error) {
    if (error != UV_EMFILE && error != UV_ENFILE) return false;
    lua_gc(L, LUA_GCCOLLECT);
    if (io->loop && io->http.close_kept) io->http.close_kept(io->http.data);
    io->fewest_streams = io->streams;
    io->descriptor_limit = descriptors_limit();
    return true;
}

// A collection comes each time that streams have taken half of the descriptors that were left.
void backend_spare_descriptors(lua_State *L, Backend *io, int highest) {
    enum { OTHER_DESCRIPTORS = 16, FEWEST_WORTH_IT = 4 };
    int used =
        highest > io->streams + OTHER_DESCRIPTORS ? highest : io->streams + OTHER_DESCRIPTORS;
    int left = io->streams > io->descriptor_limit ? used : io->descriptor_limit - used;
    int added = io->streams - io->fewest_streams;
    if (added >= left && added >= FEWEST_WORTH_IT) backend_reclaim_descriptors(L, io, UV_EMFILE);
}

// ---- The back end ----

static int start(Backend *io) {
    if (io->started) return 0;
    descriptors_fill_standard();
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
    // libuv opens a spare descriptor with its first stream, which would later look like a leak.
    uv_pipe_t *first = malloc(sizeof *first);
    if (first) uv_pipe_init(&io->uv, first, false);
    handle_close(first);
    io->descriptor_limit = descriptors_limit();
    io->started = true;
    if (io->woken) uv_async_send(&io->wakeup);
    return 0;
}

// Before 1.45 a timer can fire ahead of the wait, which would then have no limit.
static void on_deadline(uv_timer_t *timer) { uv_stop(timer->loop); }

static void run_libuv(Backend *io, uv_run_mode mode) {
    bool writes = io->writes > 0;
    int quiet = writes ? quiet_writes_begin() : 0;
    uv_run(&io->uv, mode);
    if (writes) quiet_writes_end(quiet, true);
}

// How long a wait outside libuv may take, if `ms` is what the loop allows.
static double longest_wait(Backend *io, double ms) {
    uv_update_time(&io->uv);
    int limit = uv_backend_timeout(&io->uv); // 0 while it has watchers to register
    return limit >= 0 && (ms < 0 || limit < ms) ? limit : ms;
}

static void wait_and_gather(Backend *io, double ms) {
    if (ms == 0) {
        run_libuv(io, UV_RUN_NOWAIT);
    } else if (!io->has_host || (ms > 0 && ms < 1)) {
        double wait = longest_wait(io, ms);
        if (wait == 0 || events_wait(&io->uv, wait) || wait != ms) run_libuv(io, UV_RUN_NOWAIT);
    } else if (ms < 0) {
        run_libuv(io, UV_RUN_ONCE);
    } else {
        // libuv counts whole milliseconds. The loop comes back for the fraction.
        uv_update_time(&io->uv);
        uv_timer_start(&io->deadline, on_deadline, (uint64_t)fmin(ms, INT32_MAX), 0);
        run_libuv(io, UV_RUN_ONCE);
        uv_timer_stop(&io->deadline);
    }
}

static void backend_poll(void *data, double ms) {
    Backend *io = data;
    if (start(io) != 0) {
        // Only the host's own holds are waited for, and nothing can wake us: nap.
        if (ms != 0) uv_sleep(NAP_MS);
        return;
    }
    bool has_work = (io->readiness.look && io->readiness.look(io)) || io->reports.size;
    for (Stream *stream; (stream = batch_oldest(io)); has_work = true) stream_send_batch(stream);
    io->watch_events = io->quick_stats = 0;
    wait_and_gather(io, has_work ? 0 : ms);
    if (io->polling_hold && !io->unfinished) {
        lh_clear(io->loop, io->polling_hold);
        io->polling_hold = 0;
    }
    if (io->reports.size) pass_on_reports(io, io->loop);
}

static void backend_wake(void *data) {
    Backend *io = data;
    io->woken = true;
    if (io->started) uv_async_send(&io->wakeup);
}

static double backend_stand_by(void *data, void (*on_wake)(void *user), void *user) {
    Backend *io = data;
    if (!io->started) return -1;
    double limit = batch_oldest(io) ? 0 : longest_wait(io, -1);
    return limit == 0 || lookout_arm(&io->lookout, &io->wakeup, on_wake, user) ? limit : NAP_MS;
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
    lh_loop *loop = io->loop;
    io->loop = NULL;
    exit_hook_remove(io->exit_hook);
    bytes_free(&io->encoded);
    if (!atomic_exchange(&io->started, false)) return;
    lookout_stop(&io->lookout);
    batches_stop(io);
    if (io->http.close) io->http.close(io->http.data);
    if (io->is_finishing) *io->is_finishing = io->unfinished > 0;
    while (io->unfinished > 0) run_libuv(io, UV_RUN_ONCE);
    if (io->is_finishing) *io->is_finishing = false;
    uv_close((uv_handle_t *)&io->deadline, NULL);
    uv_close((uv_handle_t *)&io->wakeup, NULL);
    uv_walk(&io->uv, close_leftover, NULL);
    uv_run(&io->uv, UV_RUN_DEFAULT); // waits for what the thread pool still has
    uv_loop_close(&io->uv);
    free(io->scratch);
    pass_on_reports(io, loop);
}

int backend_push(lua_State *L) {
    if (lua_getfield(L, LUA_REGISTRYINDEX, BACKEND_KEY) == LUA_TUSERDATA) {
        const Backend *io = lua_touserdata(L, -1);
        if (io->loop) return 1;
    }
    lh_loop *loop = lh_get(L);
    if (!loop) return luaL_error(L, "the loop has been freed");

    Backend *io = lua_newuserdatauv(L, sizeof *io, 1);
    *io = (Backend){.children = {.uv = &io->uv, .busy = &io->unfinished}};
    list_init(&io->endpoints);
    list_init(&io->paired);
    list_init(&io->watches);
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, 1); // objects of a loop that was freed still point to its back end
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, BACKEND_KEY);
    lh_backend functions = {backend_poll,     backend_wake, backend_watch, backend_close,
                            backend_stand_by, io,           idle_list};
    if (!lh_set_backend(loop, &functions)) return luaL_error(L, "the loop has another back end");
    io->loop = loop;
    return 1;
}

// A host frees its loop before it exits. The stock interpreter does not, if a script has saved
// os.exit before the module could wrap it.
static void finish_at_exit(void *data) {
    Backend *io = data;
    io->has_reported = false;
    lh_free(io->loop);
    if (!io->has_reported) return;
    fflush(NULL);
    _Exit(EXIT_FAILURE);
}

Backend *backend_open(lua_State *L) {
    // Under the stock interpreter, an I/O module may be the first that is required.
    if (!lh_get(L)) {
        luaL_requiref(L, "loophost", luaopen_loophost, false);
        lua_pop(L, 1);
    }
    backend_push(L);
    Backend *io = lua_touserdata(L, -1);
    lua_pop(L, 1);
    int error = start(io);
    if (error) luaL_error(L, "cannot start I/O: %s", uv_strerror(error));
    if (!io->has_host && !io->exit_hook) io->exit_hook = exit_hook_add(finish_at_exit, io);
    return io;
}

Backend *backend_new_module(lua_State *L, const luaL_Reg *functions) {
    Backend *io = backend_open(L);
    lua_newtable(L);
    backend_push(L);
    luaL_setfuncs(L, functions, 1);
    return io;
}
