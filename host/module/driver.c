// The methods are the C API's functions. This file adds what a C host would write around them:
// errors as Lua values, and a descriptor in the place of on_wake.
#include "module/driver.h"

#include "bind/api/protect.h"
#include "bind/base/arguments.h"
#include "bind/base/failures.h"
#include "bind/base/hints.h"
#include "bind/base/traceback.h"
#include "bind/lib/run.h"
#include "module/stock.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define USAGE "loophost.driver({ profile =, clock =, watchdog =, onError = })"
#define DRIVER_KEY "loophost.driver" // in the registry
#define DRIVER_CLASS "loophost.Driver"

enum {
    DEFAULT_GRACE_MS = 5000,
    MOST_ERRORS = 1000, // in one step, so that a chain of failing jobs cannot keep it from ending
    IO_LOOK_MS = 10     // between steps while I/O is pending, on a system with no pollfd
};

// A userdata, always at stack index 1. Its user value lists the onError functions.
typedef struct Driver {
    Runtime *rt;
    double promised; // when the next step is due, by the last answer of `timeout`
    bool is_stepping, has_handlers;
} Driver;

static Driver *check_driver(lua_State *L, const char *usage) {
    runtime_of(L);
    Driver *driver = luaL_testudata(L, 1, DRIVER_CLASS);
    if (!driver) raise_bad_self(L, "driver", usage);
    return driver;
}

static double check_span(lua_State *L, int index, const char *usage) {
    double ms = check_ms(L, index, usage);
    if (!(ms >= 0)) luaL_error(L, "a time of 0 ms or more expected; write %s", usage);
    return ms;
}

// ---- Waking the program's loop ----

static void wake(void *driver) { bell_pipe_ring(&((Driver *)driver)->rt->host.pipe); }

static double host_time(Runtime *rt) { return lh_now(rt) + lh_lag(rt); }

// Returns lh_timeout, and has any work that comes afterwards make the descriptor readable.
static double begin_sleep(Runtime *rt) {
    if (rt->host.pipe.is_open) {
        bell_pipe_drain(&rt->host.pipe);
        atomic_store(&rt->host.is_asleep, true);
    }
    return lh_timeout(rt);
}

// Makes the descriptor readable if, and only if, a step is due sooner than `timeout` last said.
// Whoever has stepped may not be the plugin that sleeps.
static void update_descriptor(Driver *driver) {
    if (!driver->rt->host.pipe.is_open || driver->rt->closed) return;
    double ms = begin_sleep(driver->rt);
    if (ms == 0 || (ms > 0 && host_time(driver->rt) + ms < driver->promised)) wake(driver);
}

// In whole milliseconds, rounded up, so that the caller does not spin through the last one.
static int timeout(lua_State *L) {
    Driver *driver = check_driver(L, "driver:timeout()");
    double now = host_time(driver->rt), ms = begin_sleep(driver->rt);
    if (!HAS_BELL_PIPE && driver->rt->host.hold_count && (ms < 0 || ms > IO_LOOK_MS))
        ms = IO_LOOK_MS;
    driver->promised = ms < 0 ? INFINITY : now + ms;
    if (ms < 0)
        lua_pushnil(L);
    else
        lua_pushinteger(L, (lua_Integer)ceil(fmin(ms, INT32_MAX)));
    return 1;
}

static int pollfd(lua_State *L) {
    Driver *driver = check_driver(L, "driver:pollfd()");
    Host *host = &driver->rt->host;
    if (HAS_BELL_PIPE && !host->pipe.is_open) {
        if (!bell_pipe_open(&host->pipe))
            return luaL_error(L, "cannot make the driver's descriptor: %s", strerror(errno));
        host->config.on_wake = wake;
        update_descriptor(driver);
    }
    if (host->pipe.is_open)
        lua_pushinteger(L, host->pipe.reader);
    else
        lua_pushnil(L);
    return 1;
}

// ---- Errors ----

static int queue_text(lua_State *L) {
    const lh_error *error = api_context(L);
    lua_pushstring(L, error->message);
    lua_pushstring(L, strchr(error->traceback, '\n')); // without its heading, or nil
    Runtime *rt = runtime_push(L);
    lua_pop(L, 1);
    report_directly(rt, L, LH_UNCAUGHT_ERROR);
    return 0;
}

// The on_error. Most failures wait in the loop's queue instead, as values. This gets those that
// are never raised, such as one peer's failure in a server, and passes them to the onErrors too.
static void take_report(void *user, const lh_error *error) {
    const Driver *driver = user;
    Runtime *rt = driver->rt;
    bool can_queue = driver->has_handlers && driver->is_stepping && rt->base.raises && !rt->closed;
    if (!can_queue || !api_call(rt->main, queue_text, (void *)error, 0, 0))
        stock_write_error(NULL, error);
}

// Gives each queued failure to every onError, or with none raises the oldest.
static void deliver_failures(Driver *driver, lua_State *L) {
    enum { HANDLERS = 2, VALUE, TRACEBACK };
    Runtime *rt = driver->rt;
    lua_settop(L, 1);
    lua_getiuservalue(L, 1, 1);
    for (size_t left = rt->base.failure_count + 1; left && has_failure(&rt->base); left--) {
        failure_take(rt, L, &rt->base);
        if (!driver->has_handlers) {
            hint_add_to_message(L);
            raise_failure(L, false);
        }
        traceback_to_text(L);
        for (int i = 1; lua_rawgeti(L, HANDLERS, i) != LUA_TNIL; i++) {
            lua_pushvalue(L, VALUE);
            lua_pushvalue(L, TRACEBACK);
            lua_call(L, 2, 0);
        }
        lua_settop(L, HANDLERS);
    }
}

// ---- Running ----

static bool is_running(const Runtime *rt) { return rt->host.entries || rt->activation; }

static int step(lua_State *L) {
    static const char *const names[] = {
        [LH_IDLE] = "idle", [LH_WAITING] = "waiting", [LH_BUSY] = "busy", [LH_ERROR] = "busy"};
    Driver *driver = check_driver(L, "driver:step([ms])");
    lh_budget budget = {.ms = check_span(L, 2, "driver:step([ms])")};
    Time ends_at = budget.ms > 0 ? time_add(system_time(), time_from_ms(budget.ms)) : NEVER;
    lh_status status = LH_BUSY;
    for (int errors = 0; errors < MOST_ERRORS && !is_running(driver->rt); errors++) {
        driver->is_stepping = true;
        atomic_store(&driver->rt->host.is_asleep, false);
        status = lh_step(driver->rt, &budget);
        driver->is_stepping = false;
        update_descriptor(driver);
        if (status != LH_ERROR) break;
        deliver_failures(driver, L);
        if (ends_at == NEVER) continue;
        budget.ms = (double)(ends_at - system_time()) / MILLISECOND;
        if (budget.ms <= 0) break;
    }
    lua_pushstring(L, names[status]);
    return 1;
}

static int advance(lua_State *L) {
    Driver *driver = check_driver(L, "driver:advance(ms)");
    if (driver->rt->base.schedule.clock.kind != HOST_CLOCK)
        return luaL_error(L, "only the host's clock can be advanced; make the driver with "
                             "loophost.driver({ clock = \"host\" })");
    if (lua_isnoneornil(L, 2)) raise_bad_argument(L, 2, "number", "driver:advance(ms)");
    lh_advance(driver->rt, check_span(L, 2, "driver:advance(ms)"));
    if (lh_timeout(driver->rt) == 0) wake(driver);
    return 0;
}

static int frame(lua_State *L) {
    Driver *driver = check_driver(L, "driver:frame()");
    lh_frame(driver->rt);
    wake(driver);
    return 0;
}

static int shut_down(lua_State *L) {
    const char *usage = "driver:shutdown([graceMs])";
    Driver *driver = check_driver(L, usage);
    double grace_ms = lua_isnoneornil(L, 2) ? DEFAULT_GRACE_MS : check_span(L, 2, usage);
    if (is_running(driver->rt))
        return luaL_error(L, "driver:shutdown cannot be called from a callback of the loop; "
                             "call it where you call step");
    driver->is_stepping = true;
    bool has_ended = lh_shutdown(driver->rt, grace_ms);
    driver->is_stepping = false;
    update_descriptor(driver);
    deliver_failures(driver, L);
    lua_pushboolean(L, has_ended);
    return 1;
}

// ---- Making the driver ----

// Replaces the nil on top with the state's driver, which takes the loop over.
static Driver *make_driver(Runtime *rt, lua_State *L, RunOptions options) {
    static const luaL_Reg methods[] = {
        {"step", step},       {"timeout", timeout},    {"pollfd", pollfd}, {"frame", frame},
        {"advance", advance}, {"shutdown", shut_down}, {NULL, NULL}};
    if (is_running(rt))
        luaL_error(L, "the loop is running already; call loophost.driver outside loophost.run");
    lua_pop(L, 1);
    Driver *driver = lua_newuserdatauv(L, sizeof *driver, 1);
    *driver = (Driver){.rt = rt, .promised = -INFINITY};
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    luaL_newmetatable(L, DRIVER_CLASS);
    lua_newtable(L);
    runtime_set_functions(rt, L, methods);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, DRIVER_KEY);

    apply_run_options(&rt->base.schedule, options);
    rt->base.schedule.frames.by_host = options.clock == HOST_CLOCK;
    rt->base.raises = rt->host.is_driven = true;
    rt->host.config.on_error = take_report;
    rt->host.config.user = driver;
    return driver;
}

// Adds the function at `handler` to the list of the driver on top, unless it is there.
static void add_handler(lua_State *L, int handler) {
    lua_getiuservalue(L, -1, 1);
    int i = 1;
    for (; lua_rawgeti(L, -1, i) != LUA_TNIL && !lua_rawequal(L, -1, handler); i++) lua_pop(L, 1);
    lua_copy(L, handler, -1);
    lua_rawseti(L, -2, i);
    lua_pop(L, 1);
}

// Plugins share the driver. The first chooses its profile and clock, each may add an onError, and
// the longest watchdog holds, so that none is stopped sooner than it has allowed for.
static int get_driver(lua_State *L) {
    static const char *const names[] = {"profile", "clock", "watchdog", "onError", NULL};
    enum { OPTIONS = 1, WATCHDOG, ON_ERROR };
    Runtime *rt = runtime_of(L);
    lua_settop(L, OPTIONS);
    check_option_names(L, OPTIONS, names, USAGE);
    int type = push_option(L, OPTIONS, "watchdog");
    double watchdog_ms = lua_tonumber(L, WATCHDOG);
    luaL_argcheck(L, type == LUA_TNIL || (type == LUA_TNUMBER && watchdog_ms >= 0), OPTIONS,
                  "its watchdog must be a number of milliseconds");
    bool has_handler = push_option(L, OPTIONS, "onError") != LUA_TNIL;
    luaL_argcheck(L, !has_handler || is_callable(L, ON_ERROR), OPTIONS,
                  "its onError must be a function");
    const Schedule *schedule = &rt->base.schedule;
    RunOptions options = {schedule->profile.name, schedule->clock.kind};
    read_run_options(L, OPTIONS, &options, true);

    lua_getfield(L, LUA_REGISTRYINDEX, DRIVER_KEY);
    Driver *driver = lua_isnil(L, -1) ? make_driver(rt, L, options) : lua_touserdata(L, -1);
    if (options.profile != schedule->profile.name || options.clock != schedule->clock.kind)
        return luaL_error(L,
                          "this Lua state has a driver already, with the profile '%s' and the "
                          "clock '%s'; leave those options out to share it",
                          profile_names[schedule->profile.name], clock_names[schedule->clock.kind]);
    if (has_handler) add_handler(L, ON_ERROR);
    driver->has_handlers |= has_handler;
    if (watchdog_ms > rt->host.config.watchdog_ms)
        watchdog_start(rt, rt->host.config.watchdog_ms = watchdog_ms);
    return 1;
}

void driver_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"driver", get_driver}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
