#include "io/readiness.h"

#include "io/values.h"
#include "port/sockets.h"

enum { LOOK_MS = 50 };

typedef struct Wait {
    IoJob job;
    List link;
    Probe *probe; // NULL while the wait is unwanted
    lua_Integer descriptor;
    int events;
} Wait;

static void wait_stop(IoJob *job) {
    Wait *wait = (Wait *)job;
    list_leave(&wait->link);
    if (wait->probe) probe_close(wait->probe);
    wait->probe = NULL;
}

static void wait_settle(lua_State *L, IoJob *job) {
    const Probe *probe = ((Wait *)job)->probe;
    if (probe && probe_is_stale(probe)) job->error = UV_EBADF;
    if (job->error)
        job_fail(L, job, NULL);
    else
        job_resolve(L, job, 0);
}

static void on_ready(void *wait) { job_queue(wait, LH_POLL); }

static void on_due(uv_timer_t *timer) { uv_stop(timer->loop); }

// No system tells of a descriptor that is closed. But it takes running code to close one, so they
// are looked at a little after the loop has been awake, and not again while it sleeps.
static bool find_closed(Backend *io) {
    uv_timer_t *timer = io->readiness.timer;
    List *waits = &io->readiness.waits;
    if (!io->readiness.is_planned && waits->next != waits) {
        io->readiness.is_planned = true;
        uv_update_time(&io->uv);
        uv_timer_start(timer, on_due, LOOK_MS, 0);
    }
    if (uv_is_active((uv_handle_t *)timer)) return false;
    io->readiness.is_planned = false;
    bool found = false;
    for (List *link = waits->next; link != waits; link = link->next) {
        Wait *wait = LINKED(Wait, link);
        if (wait->job.queued || !probe_is_stale(wait->probe)) continue;
        on_ready(wait);
        found = true;
    }
    return found;
}

static lua_Integer check_descriptor(lua_State *L) {
    check_no_more(L, 1);
    lua_settop(L, 1);
    bool has_fields =
        lua_istable(L, 1) || (lua_isuserdata(L, 1) && luaL_getmetafield(L, 1, "__index"));
    if (has_fields && (lua_getfield(L, 1, "getfd") || lua_getfield(L, 1, "pollfd"))) {
        lua_pushvalue(L, 1);
        lua_call(L, 1, 1);
        if (lua_isnil(L, -1)) return -1; // it is closed
    }
    int is_integer;
    lua_Integer descriptor = lua_tointegerx(L, -1, &is_integer);
    luaL_argcheck(L, is_integer && lua_type(L, -1) == LUA_TNUMBER, 1,
                  "expected a descriptor's number, or an object with :getfd() or :pollfd()");
    return descriptor;
}

static void begin_probe(Wait *wait) {
    Backend *io = wait->job.io;
    if (!io->readiness.timer && (io->readiness.timer = timer_new(io, NULL))) {
        list_init(&io->readiness.waits);
        io->readiness.look = find_closed;
    }
    wait->job.error = io->readiness.timer ? probe_start(&io->uv, wait->descriptor, wait->events,
                                                        on_ready, wait, &wait->probe)
                                          : UV_ENOMEM;
    if (wait->probe && !wait->job.error)
        list_add_before(&io->readiness.waits, &wait->link);
    else
        job_queue(&wait->job, LH_PENDING);
}

// A probe has a copy of the descriptor, which a wait that has lost a race must not keep open.
static void on_wanted(void *data, bool is_wanted) {
    Wait *wait = data;
    if (wait->job.queued) return;
    wait_stop(&wait->job);
    if (is_wanted) begin_probe(wait);
}

// An object that only the waiter has must not be collected, which would close it. So the first
// argument lives as long as the promise on top of the stack, which a weak table has as a key.
static void tie_to_promise(lua_State *L) {
    if (!luaL_getsubtable(L, LUA_REGISTRYINDEX, "loophost.watched")) {
        lua_pushliteral(L, "k");
        lua_setfield(L, -2, "__mode");
        lua_pushvalue(L, -1);
        lua_setmetatable(L, -2);
    }
    lua_pushvalue(L, -2);
    lua_pushvalue(L, 1);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

static int start(lua_State *L, const IoJobType *type, int events) {
    lua_Integer descriptor = check_descriptor(L);
    Wait *wait = job_new(L, backend_get(L), type);
    if (!wait) return 1;
    wait->descriptor = descriptor;
    wait->events = events;
    begin_probe(wait);
    tie_to_promise(L);
    return 1;
}

static const lh_request request = {.on_wanted = on_wanted};

#define WAIT_TYPE(name)                                                                            \
    {                                                                                              \
        .what = (name), .size = sizeof(Wait), .run = wait_settle, .cancel = job_abandon,           \
        .stop = wait_stop, .request = &request                                                     \
    }

int net_readable(lua_State *L) {
    static const IoJobType type = WAIT_TYPE("readable");
    return start(L, &type, UV_READABLE);
}

int net_writable(lua_State *L) {
    static const IoJobType type = WAIT_TYPE("writable");
    return start(L, &type, UV_WRITABLE);
}
