// A step ends when its budget is spent, and the next goes on from there.
#include "host.h"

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
    return report();
}
