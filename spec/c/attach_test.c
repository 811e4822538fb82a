// Making a loop, running it, and ending as a command would.
#include "host.h"

#include <math.h>
#include <signal.h>

static lua_State *new_state(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    return L;
}

static void no_config_gives_globals_and_a_real_clock(void) {
    lua_State *L = new_state();
    CHECK(lh_get(L) == NULL);
    lh_loop *loop = lh_attach(L, NULL);
    CHECK(loop && lh_get(L) == loop);
    CHECK_EQUAL(lua_gettop(L), 0);
    CHECK(lh_get(lua_newthread(L)) == loop);
    CHECK_EQUAL(lh_get_profile(loop), LH_PROFILE_NODE);
    double start = real_ms();
    CHECK(luaL_dostring(L, "setTimeout(function() fired = true end, 5)") == LUA_OK);
    CHECK_EQUAL(lh_run(loop), LH_IDLE);
    CHECK(real_ms() - start >= 5);
    CHECK_EQUAL(lua_getglobal(L, "fired"), LUA_TBOOLEAN);
    lua_close(L);
}

static void a_loop_outlives_the_lua_thread_that_attached_it(void) {
    lua_State *L = new_state();
    lh_loop *loop = lh_attach(lua_newthread(L), &(lh_config){.profile = LH_PROFILE_BROWSER});
    lua_pop(L, 1);
    lua_gc(L, LUA_GCCOLLECT);
    CHECK(lh_state(loop) == L);
    CHECK_EQUAL(lh_get_profile(loop), LH_PROFILE_BROWSER);
    CHECK_EQUAL(lh_run(loop), LH_IDLE);
    lua_close(L);
}

// Blocks of every size class, grown, shrunk and freed out of order.
#define CHURN                                                                                      \
    "local kept = {} for i = 1, 6000 do kept[i % 997] = ('x'):rep(i * 7 % 23000) end "             \
    "for key, text in pairs(kept) do assert(not text:find('[^x]'), key) end "                      \
    "local list = {} for i = 1, 20000 do list[i] = Promise.resolve(i) end "                        \
    "Promise.all(list):andThen(function(values) last = values[20000] end)"

static void a_state_with_our_allocator_runs_scripts(void) {
    lua_State *L = lh_new_state();
    luaL_openlibs(L);
    lh_loop *loop = lh_attach(L, NULL);
    CHECK(luaL_dostring(L, CHURN) == LUA_OK);
    CHECK_EQUAL(lh_run(loop), LH_IDLE);
    lua_getglobal(L, "last");
    CHECK_EQUAL(lua_tointeger(L, -1), 20000);
    lua_close(L);
}

// A sanitizer's build checks this by itself, and does not reuse an address so soon.
#ifdef SANITIZED
#define REUSES_MEMORY false
#else
#define REUSES_MEMORY true
#endif

// Memory that has gone back to the system is handed out again, so the states stay close together.
static void closing_such_a_state_gives_its_memory_back(void) {
    enum { STATES = 200, REGION = 2 << 20 };
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (int i = 0; i < STATES; i++) {
        lua_State *L = lh_new_state();
        luaL_openlibs(L);
        if ((uintptr_t)L < lowest) lowest = (uintptr_t)L;
        if ((uintptr_t)L > highest) highest = (uintptr_t)L;
        lua_close(L);
    }
    CHECK(highest - lowest < (uintptr_t)STATES / 4 * REGION);
}

static void a_state_has_one_loop(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    CHECK(lh_attach(h->L, NULL) == NULL);
    CHECK(lh_get(h->L) == h->loop);
    CLOSE(h);
}

static void an_invalid_config_is_refused(void) {
    lua_State *L = new_state();
    CHECK(!lh_attach(L, &(lh_config){.profile = (lh_profile)3}));
    CHECK(!lh_attach(L, &(lh_config){.clock = (lh_clock)3}));
    CHECK(!lh_attach(L, &(lh_config){.watchdog_ms = -1}));
    CHECK(!lh_attach(L, &(lh_config){.watchdog_ms = NAN}));
    CHECK(lh_get(L) == NULL);
    CHECK_EQUAL(lua_gettop(L), 0);
    CHECK(lh_attach(L, NULL));
    lua_close(L);
}

static void no_globals_leaves_only_the_module(void) {
    host *h = open_host((lh_config){.clock = LH_CLOCK_VIRTUAL, .no_globals = true});
    SCRIPT(h, "log(setTimeout, Promise, await) loophost.setTimeout(log, 1, 'timer')");
    lh_run(h->loop);
    CHECK_LOG(h, "nil nil nil | timer");
    CLOSE(h);
}

static void a_state_needs_no_standard_library(void) {
    lua_State *L = luaL_newstate();
    lh_loop *loop = lh_attach(L, &(lh_config){.clock = LH_CLOCK_VIRTUAL});
    luaL_loadstring(L, "answer = await(Promise.delay(10, 42))");
    if (CHECK(loop) && CHECK(lh_main(loop, L, 0))) CHECK_EQUAL(lh_run(loop), LH_IDLE);
    lua_getglobal(L, "answer");
    CHECK_EQUAL(lua_tonumber(L, -1), 42);
    lua_close(L);
}

static void requiring_the_module_attaches_a_loop_with_no_globals(void) {
    lua_State *L = new_state();
    luaL_requiref(L, "loophost", luaopen_loophost, true);
    CHECK(lh_get(L));
    CHECK(luaL_dostring(L, "assert(loophost.setTimeout and not setTimeout)") == LUA_OK);
    lua_close(L);
}

static void scripts_get_no_io_and_signals_are_left_alone(void) {
    host *h = open_on(LH_CLOCK_REAL);
    SCRIPT(h, "for _, name in ipairs({ 'fs', 'net', 'process', 'worker' }) do\n"
              "  assert(not pcall(require, 'loophost.' .. name), name)\n"
              "end\n"
              "pcall(loophost.on, 'SIGTERM', log)");
    lh_run(h->loop);
    CHECK(signal(SIGTERM, SIG_DFL) == SIG_DFL);
    CLOSE(h);
}

#ifdef WITH_IO
static void a_host_opts_in_to_io(void) {
    host *h = open_on(LH_CLOCK_REAL);
    CHECK(lh_open_io(h->loop));
    push_chunk(h, "log(await(require('loophost.fs').readFile('README.md')):sub(1, 10))");
    lh_main(h->loop, h->L, 0);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "# loophost");
    CLOSE(h);
}
#endif

static void a_step_says_what_is_left(void) {
    host *h = open_on(LH_CLOCK_REAL);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    lh_id timer = lh_set_timeout(h->loop, 1e6, note(h, "never"));
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    SCRIPT(h, "nextTick(log, 1) nextTick(log, 2)");
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.jobs = 1}), LH_BUSY);
    lh_clear(h->loop, timer);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "1 | 2");
    CLOSE(h);
}

static void step_inside(lua_State *L, void *data) {
    (void)L;
    host *h = data;
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
    CHECK_EQUAL(lh_run(h->loop), LH_BUSY);
    log_text(h, "inside");
}

static void a_callback_cannot_step(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_queue(h->loop, LH_TICK, with_host(h, step_inside));
    lh_queue(h->loop, LH_TICK, note(h, "next"));
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "inside | next");
    CLOSE(h);
}

static int stop(lua_State *L) {
    lh_stop(lh_get(L));
    return 0;
}

static void stop_ends_a_run_or_step_after_the_current_job(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    define(h, "stop", stop);
    SCRIPT(h, "for i = 1, 2 do setTimeout(function() nextTick(log, 'tick') stop() log(i) end) end");
    CHECK_EQUAL(lh_run(h->loop), LH_BUSY);
    CHECK_LOG(h, "1");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
    CHECK_LOG(h, "tick | 2");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "tick");
    CLOSE(h);
}

static void run_lets_before_exit_make_more_work(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "local n = 0\n"
              "loophost.on('beforeExit', function()\n"
              "  n = n + 1\n"
              "  if n < 3 then setTimeout(log, 10, n) end\n"
              "end)");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "1 | 2");
    CLOSE(h);
}

static void run_returns_when_only_the_host_can_go_on(void) {
    host *h = open_on(LH_CLOCK_HOST);
    lh_set_timeout(h->loop, 10, note(h, "timer"));
    CHECK_EQUAL(lh_run(h->loop), LH_WAITING);
    lh_advance(h->loop, 10);
    lh_queue(h->loop, LH_FRAME, note(h, "frame"));
    CHECK_EQUAL(lh_run(h->loop), LH_WAITING);
    CHECK_LOG(h, "timer");
    lh_frame(h->loop);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "frame");
    CLOSE(h);
}

static void finish_calls_exit_handlers_once_and_picks_the_status(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "loophost.on('exit', function(status) log(status) loophost.exitCode = 7 end)");
    CHECK_EQUAL(lh_finish(h->loop, 0), 7);
    CHECK_EQUAL(lh_finish(h->loop, 3), 3);
    CHECK_LOG(h, "0");
    CLOSE(h);

    h = open_on(LH_CLOCK_VIRTUAL);
    CHECK_EQUAL(lh_finish(h->loop, 0), 0);
    CLOSE(h);
}

static void finish_tells_of_a_failed_handler_with_no_on_error(void) {
    host *h = open_host((lh_config){0});
    SCRIPT(h, "loophost.on('exit', function() error('not saved', 0) end)");
    CHECK_EQUAL(lh_finish(h->loop, 0), 1);
    const lh_error *error = lh_last_error(h->loop);
    CHECK_TEXT(error ? error->message : "", "not saved");
    CLOSE(h);
}

int main(void) {
    RUN(no_config_gives_globals_and_a_real_clock);
    RUN(a_loop_outlives_the_lua_thread_that_attached_it);
    RUN(a_state_with_our_allocator_runs_scripts);
    RUN_IF(REUSES_MEMORY, "a sanitizer looks for leaks",
           closing_such_a_state_gives_its_memory_back);
    RUN(a_state_has_one_loop);
    RUN(an_invalid_config_is_refused);
    RUN(no_globals_leaves_only_the_module);
    RUN(a_state_needs_no_standard_library);
    RUN(requiring_the_module_attaches_a_loop_with_no_globals);
    RUN(scripts_get_no_io_and_signals_are_left_alone);
#ifdef WITH_IO
    RUN(a_host_opts_in_to_io);
#endif
    RUN(a_step_says_what_is_left);
    RUN(a_callback_cannot_step);
    RUN(stop_ends_a_run_or_step_after_the_current_job);
    RUN(run_lets_before_exit_make_more_work);
    RUN(run_returns_when_only_the_host_can_go_on);
    RUN(finish_calls_exit_handlers_once_and_picks_the_status);
    RUN(finish_tells_of_a_failed_handler_with_no_on_error);
    return report();
}
