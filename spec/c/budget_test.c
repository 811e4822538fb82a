// A step ends when its budget is spent, and the next goes on from there.
#include "host.h"

#include <math.h>

static void jobs_are_counted_with_microtasks(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "for i = 1, 2 do\n"
              "  setTimeout(function()\n"
              "    log('timer')\n"
              "    Promise.resolve('microtask'):andThen(log)\n"
              "    nextTick(log, 'tick')\n"
              "  end)\n"
              "end");
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.jobs = 2}), LH_BUSY);
    CHECK_LOG(h, "timer | tick");
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.ms = 1e6, .jobs = 3}), LH_BUSY);
    CHECK_LOG(h, "microtask | timer | tick");
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){0}), LH_IDLE);
    CHECK_LOG(h, "microtask");
    CLOSE(h);
}

static int work(lua_State *L) {
    sleep_ms(3);
    return log_from_lua(L);
}

static void time_is_real_on_every_clock_and_checked_between_jobs(void) {
    for (lh_clock clock = LH_CLOCK_REAL; clock <= LH_CLOCK_HOST; clock++) {
        host *h = open_on(clock);
        define(h, "work", work);
        SCRIPT(h, "for i = 1, 3 do nextTick(work, i) end");
        CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.ms = 2, .jobs = 100}), LH_BUSY);
        CHECK_LOG(h, "1");
        CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.ms = 1e6}), LH_IDLE);
        CHECK_LOG(h, "2 | 3");
        CLOSE(h);
    }
}

static void a_slow_job_ends_the_step_even_after_many_quick_ones(void) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "work", work);
    SCRIPT(h, "for i = 1, 1000 do nextTick(type, i) end for i = 1, 9 do nextTick(work, i) end");
    while (!h->log[0] && lh_step(h->loop, &(lh_budget){.ms = 2}) == LH_BUSY) {
    }
    CHECK_LOG(h, "1");
    CLOSE(h);
}

static void the_smallest_budget_still_makes_progress(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "for i = 1, 3 do setImmediate(log, i) end");
    for (int i = 0; i < 3; i++) lh_step(h->loop, &(lh_budget){.ms = 1e-9});
    CHECK_LOG(h, "1 | 2 | 3");
    CLOSE(h);
}

static void an_endless_chain_of_microtasks_ends_at_a_million(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "n = 0 local function again() n = n + 1 queueMicrotask(again) end\n"
              "queueMicrotask(again)");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
    CHECK_EQUAL(global_number(h, "n"), 1e6);
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.ms = 1}), LH_BUSY);
    CLOSE(h);
}

static void an_endless_chain_of_immediates_gets_one_turn_a_step(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *h = open_host((lh_config){profile, LH_CLOCK_HOST, .on_error = log_error});
        SCRIPT(h, "n = 0 local function again() n = n + 1 setImmediate(again) end\n"
                  "setImmediate(again)");
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
        double turns = global_number(h, "n");
        CHECK(turns >= 31 && turns <= 33);
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
        CHECK_EQUAL(global_number(h, "n"), turns + 1);
        CHECK_EQUAL(play(h, 16), LH_BUSY);
        CHECK_EQUAL(global_number(h, "n"), turns + 1 + 16);
        CLOSE(h);
    }
}

static void an_endless_chain_of_immediates_starves_neither_timers_nor_frames(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *h = open_host((lh_config){profile, LH_CLOCK_HOST, .on_error = log_error});
        SCRIPT(h, "frames, timers = 0, 0\n"
                  "local function again() setImmediate(again) end\n"
                  "local function draw() frames = frames + 1 requestAnimationFrame(draw) end\n"
                  "again() requestAnimationFrame(draw)\n"
                  "setInterval(function() timers = timers + 1 end, 5)");
        for (int frame = 0; frame < 100; frame++) play(h, 16);
        CHECK_EQUAL(global_number(h, "frames"), 100);
        CHECK_EQUAL(global_number(h, "timers"), 320);
        CHECK_EQUAL(lh_now(h->loop), 1600);
        CLOSE(h);
    }
}

static void a_long_advance_is_not_taken_for_an_endless_chain(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "n = 0 setInterval(setImmediate, 1, function() n = n + 1 end)");
    CHECK_EQUAL(play(h, 1000), LH_WAITING);
    CHECK_EQUAL(global_number(h, "n"), 1000);
    CLOSE(h);
}

static void a_frame_that_does_not_fit_goes_on_in_the_next_step(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "for i = 1, 3 do\n"
              "  local function draw() log(i) requestAnimationFrame(draw) end\n"
              "  requestAnimationFrame(draw)\n"
              "end");
    for (int frame = 0; frame < 4; frame++) {
        lh_advance(h->loop, 16);
        lh_frame(h->loop);
        CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.jobs = 2}), LH_BUSY);
    }
    CHECK_LOG(h, "1 | 2 | 3 | 1 | 2 | 3 | 1 | 2");
    CLOSE(h);
}

// ---- The budgets of scopes ----

// Each of its jobs takes more than the budget that these tests give.
#define SLOW "slow = 0 function work() slow = slow + 1 burn() end\n"

static int burn(lua_State *L) {
    (void)L;
    for (double end = real_ms() + 0.2; real_ms() < end;) continue;
    return 0;
}

static host *open_with_mod(lh_config config) {
    config.on_error = log_error;
    host *h = open_host(config);
    define(h, "burn", burn);
    SCRIPT(h, SLOW "mod = loophost.scope({ budget = 0.1 })");
    return h;
}

static void a_slow_scope_leaves_the_others_all_their_frames(void) {
    static const char *const entities[] = {
        "while true do await(loophost.nextFrame()) work(n) end",
        "while true do await(Promise.delay(16)) work(n) end",
        "while true do await(nil) work(n) end",
        "loophost.scope():run(setInterval, work, 1, n)",
        "local function f() requestAnimationFrame(function() work(n) f() end) end f()",
    };
    for (size_t i = 0; i < 3 * sizeof entities / sizeof *entities; i++) {
        host *h = open_with_mod((lh_config){.profile = i % 3, .clock = LH_CLOCK_HOST});
        char source[512];
        snprintf(source, sizeof source,
                 "for n = 1, 20 do mod:run(async(function() %s end)) end frames = 0\n"
                 "async(function() while await(loophost.nextFrame()) do\n"
                 "  frames = frames + 1 end end)()",
                 entities[i / 3]);
        SCRIPT(h, source);
        for (int frame = 0; frame < 30; frame++) CHECK(play(h, 16) != LH_IDLE);
        CHECK_EQUAL(global_number(h, "frames"), 30);
        CHECK(global_number(h, "slow") > 0 && global_number(h, "slow") <= 30);
        CHECK(lh_lag(h->loop) == 0);
        CLOSE(h);
    }
}

static void its_work_keeps_its_order_and_its_time_runs_slow(void) {
    host *h = open_with_mod((lh_config){.clock = LH_CLOCK_HOST});
    SCRIPT(
        h,
        "for n = 1, 3 do mod:run(setTimeout, function() log(n, mod:now()) work() end, 10 * n) end\n"
        "setTimeout(function() log(mod:status()) end, 50)");
    CHECK_EQUAL(play(h, 100), LH_WAITING);
    CHECK_LOG(h, "1 10 | paused");
    play(h, 100);
    play(h, 100);
    CHECK_LOG(h, "2 20 | 3 30");
    CHECK_EQUAL(play(h, 100), LH_IDLE);
    SCRIPT(h, "mod:run(nextTick, work) mod:run(nextTick, log, 'next')");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    CHECK_LOG(h, "");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "next");
    CLOSE(h);
}

static void a_script_can_neither_lift_that_pause_nor_lose_its_own(void) {
    host *h = open_with_mod((lh_config){.clock = LH_CLOCK_HOST});
    SCRIPT(h, "for _ = 1, 4 do mod:run(nextTick, work) end nextTick(mod.resume, mod)");
    lh_step(h->loop, NULL);
    CHECK_EQUAL(global_number(h, "slow"), 1);
    SCRIPT(h, "nextTick(mod.pause, mod)");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    lh_step(h->loop, NULL);
    CHECK_EQUAL(global_number(h, "slow"), 2);
    SCRIPT(h, "mod:resume() nextTick(mod.cancel, mod)");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_EQUAL(global_number(h, "slow"), 3);
    CLOSE(h);
}

static void under_run_each_turn_is_a_step(void) {
    host *h = open_with_mod((lh_config){0});
    SCRIPT(h, "mod:run(async(function() repeat await(nil) work() until stops log('ended') end))\n"
              "setTimeout(function() stops = true end, 2)");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "ended");
    CLOSE(h);
}

static void a_host_measures_a_scope_and_sets_its_budget_and_speed(void) {
    host *h = open_with_mod((lh_config){.clock = LH_CLOCK_HOST});
    lh_scope *scope = lh_push_scope(h->loop, h->L, "mod", NULL);
    lua_setglobal(h->L, "mod");
    SCRIPT(h, "mod:run(loophost.scope):run(setInterval, work, 10)");
    CHECK(!lh_set_budget(h->loop, scope, 0) && !lh_set_speed(h->loop, scope, -1));
    CHECK(lh_set_budget(h->loop, scope, INFINITY) && lh_set_speed(h->loop, scope, 2));
    play(h, 20);
    CHECK_EQUAL(lh_usage(h->loop, scope).jobs, 4);
    CHECK(lh_usage(h->loop, scope).ms > 0.7);
    lh_set_budget(h->loop, scope, 0.1);
    SCRIPT(h, "mod:run(burn)"); // between steps, so it does not count
    play(h, 20);
    CHECK_EQUAL(global_number(h, "slow"), 5);
    CLOSE(h);
}

int main(void) {
    RUN(jobs_are_counted_with_microtasks);
    RUN(time_is_real_on_every_clock_and_checked_between_jobs);
    RUN(a_slow_job_ends_the_step_even_after_many_quick_ones);
    RUN(the_smallest_budget_still_makes_progress);
    RUN(an_endless_chain_of_microtasks_ends_at_a_million);
    RUN(an_endless_chain_of_immediates_gets_one_turn_a_step);
    RUN(an_endless_chain_of_immediates_starves_neither_timers_nor_frames);
    RUN(a_long_advance_is_not_taken_for_an_endless_chain);
    RUN(a_frame_that_does_not_fit_goes_on_in_the_next_step);
    RUN(a_slow_scope_leaves_the_others_all_their_frames);
    RUN(its_work_keeps_its_order_and_its_time_runs_slow);
    RUN(a_script_can_neither_lift_that_pause_nor_lose_its_own);
    RUN(under_run_each_turn_is_a_step);
    RUN(a_host_measures_a_scope_and_sets_its_budget_and_speed);
    return report();
}
