// Stopping a script that does not end, by the watchdog or by lh_interrupt.
#include "host.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>

// Each is one line, in which spin() never returns.
static const char *const runaways[] = {
    "spin()",
    "pcall(spin) log('swallowed')",
    "xpcall(spin, tostring) log('swallowed')",
    "while true do pcall(spin) end",
    "while true do xpcall(spin, function() return 'fine' end) end",
    "pcall(pcall, pcall, spin) log('swallowed')",
    "coroutine.wrap(spin)()",
    "coroutine.resume(coroutine.create(spin)) log('swallowed')",
    "while true do coroutine.resume(coroutine.create(spin)) end",
    "coroutine.resume(made_earlier) log('swallowed')",
    "async(spin)() log('swallowed')",
    "async(function() await(1) pcall(spin) log('swallowed') end)()",
    "Promise.new(spin) log('swallowed')",
    "Promise.try(spin) log('swallowed')",
    "Promise.resolve():andThen(spin):catch(function() end)",
    "local _ <close> = setmetatable({}, { __close = spin }) spin()",
    "table.sort({ 1, 2 }, spin)",
    "loophost.scope():run(spin)",
    "local t = loophost.events() t:addEventListener('x', spin) t:dispatchEvent('x') log('on')",
    "loophost.on('uncaughtException', function() end) spin()",
};

#define SPIN "function spin() while true do end end\n"

static host *open_guarded(double ms) {
    return open_host((lh_config){.clock = LH_CLOCK_HOST, .watchdog_ms = ms, .on_error = log_error});
}

static void nothing_swallows_the_watchdog(void) {
    for (size_t i = 0; i < sizeof runaways / sizeof *runaways; i++) {
        int faults = tally.faults;
        host *h = open_guarded(10);
        SCRIPT(h, SPIN "made_earlier = coroutine.create(spin)");
        push_chunk(h, runaways[i]);
        lua_setglobal(h->L, "runaway");
        SCRIPT(h, "setImmediate(runaway) setImmediate(log, 'goes on')");
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
        CHECK_LOG(h, "WATCHDOG | goes on");
        CHECK_CONTAINS(h->error.traceback, "script:1:");
        CLOSE(h);
        if (tally.faults > faults) printf("  in: %s\n", runaways[i]);
    }
}

static void it_waits_for_the_limit_and_shows_the_place(void) {
    host *h = open_host((lh_config){.clock = LH_CLOCK_VIRTUAL, .watchdog_ms = 20});
    SCRIPT(h, "\n\n" SPIN "setTimeout(function() coroutine.wrap(function()\n spin() end)() end)");
    double start = real_ms();
    CHECK_EQUAL(lh_run(h->loop), LH_ERROR);
    CHECK(real_ms() - start >= 20);
    CHECK_EQUAL(lh_last_error(h->loop)->kind, LH_WATCHDOG);
    CHECK_CONTAINS(lh_last_error(h->loop)->traceback, "script:3:");
    CHECK_CONTAINS(lh_last_error(h->loop)->traceback, "script:5:");
    CLOSE(h);
}

static void it_works_again_on_async_functions_after_it_stopped_one(void) {
    host *h = open_guarded(10);
    SCRIPT(h, SPIN "for _ = 1, 3 do setImmediate(async(spin)) end");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "WATCHDOG | WATCHDOG | WATCHDOG");
    CLOSE(h);
}

static void it_covers_calls_from_c(void) {
    host *h = open_guarded(10);
    push_chunk(h, "while true do end");
    lh_main(h->loop, h->L, 0);
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "WATCHDOG");
    push_chunk(h, "while true do end");
    lh_call(h->loop, h->L, 0, NO_CALLBACK);
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "WATCHDOG");
    CLOSE(h);
}

static void the_limit_is_for_one_callback(void) {
    host *h = open_guarded(250);
    SCRIPT(h, "function work(seconds)\n"
              "  local stop = os.clock() + seconds\n"
              "  repeat until os.clock() > stop\n"
              "end\n"
              "for _ = 1, 300 do nextTick(work, 0.001) end");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CLOSE(h);
}

static void code_outside_the_loop_is_left_alone(void) {
    host *h = open_guarded(10);
    SCRIPT(h, SPIN "nextTick(spin)");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "WATCHDOG");
    SCRIPT(h, "local stop = os.clock() + 0.03 repeat until os.clock() > stop");
    CLOSE(h);
}

static void there_is_no_hook_by_default(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "nextTick(function() log((debug.gethook())) end)");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "nil");
    CLOSE(h);
}

static void a_scripts_hook_and_the_watchdog_both_work(void) {
    static const char *const hooks[] = {"'l'", "'cr'", "'', 7", "'', 2500", "'l', 1e9"};
    static const char *const hangs[] = {
        "spin()",
        "async(function() await(nil) spin() end)()",
        "coroutine.wrap(function() debug.sethook(count, 'c') tostring(1) spin() end)()",
        "while true do debug.sethook(debug.gethook()) end",
        "while true do async(type)(1) end",
        "debug.sethook() spin()",
    };
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++) {
        for (size_t j = 0; j < sizeof hangs / sizeof *hangs; j++) {
            host *h = open_guarded(2);
            char source[512];
            snprintf(source, sizeof source,
                     SPIN "function count() calls = (calls or 0) + 1 end\n"
                          "debug.sethook(count, %s) log(debug.gethook() == count)\n"
                          "setImmediate(function() for _ = 1, 3000 do end %s end)",
                     hooks[i], hangs[j]);
            SCRIPT(h, source);
            lh_step(h->loop, NULL);
            CHECK_LOG(h, "true | WATCHDOG");
            CHECK(global_number(h, "calls") > 0);
            CLOSE(h);
        }
    }
}

static void a_stop_at_a_breakpoint_does_not_count(void) {
    host *h = open_guarded(200);
    SCRIPT(h, "local function work() for _ = 1, 5000 do end end\n"
              "local function breakpoint() end\n"
              "debug.sethook(function()\n"
              "  if debug.getinfo(2, 'f').func == breakpoint then loophost.block(250) end\n"
              "end, 'c')\n"
              "nextTick(function() work() breakpoint() work() log('goes on') end)");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "goes on");
    CLOSE(h);
}

static int samples;

static void sample(lua_State *L, lua_Debug *event) {
    (void)L, (void)event;
    samples++;
}

static void a_hosts_hook_comes_and_goes_for_functions_that_wait(void) {
    for (int has_watchdog = 0; has_watchdog <= 1; has_watchdog++) {
        host *h = open_guarded(has_watchdog ? 200 : 0);
        SCRIPT(h, "async(function() while not hangs do\n"
                  "  await(loophost.nextFrame()) for _ = 1, 50000 do end\n"
                  "end while true do end end)()");
        samples = 0;
        lua_sethook(h->L, sample, LUA_MASKCOUNT, 2500);
        play(h, 16);
        CHECK(samples >= 19 && samples <= 21);
        samples = 0;
        lua_sethook(h->L, NULL, 0, 0);
        play(h, 16);
        CHECK_EQUAL(samples, 0);
        lua_sethook(h->L, sample, LUA_MASKCOUNT, 2500);
        if (has_watchdog) {
            SCRIPT(h, "hangs = true");
            play(h, 16);
            CHECK_LOG(h, "WATCHDOG");
        }
        lh_free(h->loop);
        CHECK(lua_gethook(h->L) == sample);
        CLOSE(h);
    }
}

static lh_loop *signalled_loop;

static void on_signal(int number) {
    (void)number;
    lh_interrupt(signalled_loop); // NOLINT(bugprone-signal-handler): the header says that it may
}

static int raise_signal(lua_State *L) {
    (void)L;
    raise(SIGINT);
    return 0;
}

static void a_signal_handler_stops_the_script_and_the_step(void) {
    host *h = open_on(LH_CLOCK_HOST);
    signalled_loop = h->loop;
    signal(SIGINT, on_signal);
    define(h, "raise", raise_signal);
    SCRIPT(h, "setImmediate(async(function()\n"
              "  pcall(function() raise() while true do end end)\n"
              "  log('swallowed')\n"
              "end))\n"
              "setImmediate(log, 'next')");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "INTERRUPTED");
    CHECK_CONTAINS(h->error.traceback, "script:2:");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "next");
    CLOSE(h);
}

static void *interrupt_soon(void *loop) {
    sleep_ms(10);
    lh_interrupt(loop);
    return NULL;
}

static void check_interrupt_from_a_thread(double watchdog_ms, const char *source) {
    host *h = open_host((lh_config){.watchdog_ms = watchdog_ms});
    SCRIPT(h, source);
    pthread_t thread;
    pthread_create(&thread, NULL, interrupt_soon, h->loop);
    if (CHECK_EQUAL(lh_run(h->loop), LH_ERROR))
        CHECK_EQUAL(lh_last_error(h->loop)->kind, LH_INTERRUPTED);
    pthread_join(thread, NULL);
    CLOSE(h);
}

static void another_thread_stops_running_code_given_a_watchdog(void) {
    check_interrupt_from_a_thread(INFINITY, SPIN "nextTick(spin)");
    check_interrupt_from_a_thread(INFINITY, SPIN "nextTick(coroutine.wrap(spin))");
}

static void another_thread_stops_a_sleep_or_a_chain_with_no_watchdog(void) {
    check_interrupt_from_a_thread(0, "setTimeout(log, 1e6)");
    check_interrupt_from_a_thread(0, "local function again() nextTick(again) end again()");
}

int main(void) {
    RUN(nothing_swallows_the_watchdog);
    RUN(it_waits_for_the_limit_and_shows_the_place);
    RUN(it_works_again_on_async_functions_after_it_stopped_one);
    RUN(it_covers_calls_from_c);
    RUN(the_limit_is_for_one_callback);
    RUN(code_outside_the_loop_is_left_alone);
    RUN(there_is_no_hook_by_default);
    RUN(a_scripts_hook_and_the_watchdog_both_work);
    RUN(a_stop_at_a_breakpoint_does_not_count);
    RUN(a_hosts_hook_comes_and_goes_for_functions_that_wait);
    RUN(a_signal_handler_stops_the_script_and_the_step);
    RUN_THREADED(another_thread_stops_running_code_given_a_watchdog);
    RUN_THREADED(another_thread_stops_a_sleep_or_a_chain_with_no_watchdog);
    return report();
}
