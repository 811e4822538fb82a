// The clock that the host owns, and frames.
#include "host.h"

#include <math.h>

static void time_stands_still_until_the_host_moves_it(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "setTimeout(log, 2, 'timer') setImmediate(log, 'immediate')");
    sleep_ms(3);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CHECK_EQUAL(lh_now(h->loop), 0);
    CHECK_LOG(h, "immediate");
    CHECK_EQUAL(play(h, 5), LH_IDLE);
    CHECK_LOG(h, "timer");
    SCRIPT(h, "now = loophost.now()");
    CHECK_EQUAL(global_number(h, "now"), 5);
    CHECK_EQUAL(lh_now(h->loop), 5);
    CLOSE(h);
}

static void advancing_passes_through_each_deadline(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, "local function at(name) log(('%s%d'):format(name, loophost.now())) end\n"
              "setInterval(at, 10, 'a')\n"
              "setTimeout(function() at('b') setTimeout(at, 7, 'c') end, 15)");
    play(h, 35);
    CHECK_LOG(h, "a10 | b15 | a20 | c22 | a30");
    CLOSE(h);
}

// Plays two seconds, and leaves in the log which timers fired, and when.
static host *play_at(lh_profile profile, int fps) {
    host *h = open_host((lh_config){profile, LH_CLOCK_HOST, .on_error = log_error});
    SCRIPT(h, "local function at(name) log(('%s%d'):format(name, loophost.now())) end\n"
              "setInterval(at, 100, 'a') setInterval(at, 25, 'b') setInterval(at, 7, 'c')\n"
              "async(function()\n"
              "  for i = 1, math.maxinteger do await(Promise.delay(i % 13 + 1)) at('d') end\n"
              "end)()");
    for (int frame = 0; frame < 2 * fps; frame++) play(h, 1000.0 / fps);
    return h;
}

static void timers_do_not_depend_on_the_frame_rate(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *slow = play_at(profile, 30), *fast = play_at(profile, 144);
        CHECK_CONTAINS(slow->log, "a2000");
        CHECK_LOG(fast, slow->log);
        slow->log[0] = '\0';
        CLOSE(slow);
        CLOSE(fast);
    }
}

static void fractions_add_up_without_drift(void) {
    static const struct {
        int fps, seconds;
    } runs[] = {{30, 3600}, {60, 3600}, {144, 3600}, {10000, 10}};
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        host *h = open_on(LH_CLOCK_HOST);
        SCRIPT(h, "seconds = 0 setInterval(function() seconds = seconds + 1 end, 1000)");
        for (int second = 1; second <= runs[i].seconds; second++) {
            for (int frame = 1; frame < runs[i].fps; frame++) play(h, 1000.0 / runs[i].fps);
            if (!CHECK_EQUAL(global_number(h, "seconds"), second - 1)) break;
            play(h, 1000.0 / runs[i].fps);
            if (!CHECK_EQUAL(global_number(h, "seconds"), second)) break;
        }
        CHECK_EQUAL(lh_now(h->loop), runs[i].seconds * 1000);
        CLOSE(h);
    }
}

static void a_jump_fires_each_overdue_timer_once(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *h = open_host((lh_config){profile, LH_CLOCK_HOST, .on_error = log_error});
        SCRIPT(h, "setInterval(log, 10, 'often') setTimeout(log, 500, 'once')\n"
                  "setTimeout(log, 5015, 'later')");
        lh_jump(h->loop, 5000);
        lh_step(h->loop, NULL);
        CHECK_EQUAL(lh_now(h->loop), 5000);
        CHECK_LOG(h, "often | once");
        play(h, 20);
        CHECK_LOG(h, "often | later | often");
        CLOSE(h);
    }
}

static void time_never_goes_back(void) {
    host *h = open_on(LH_CLOCK_HOST);
    play(h, 10);
    play(h, -5);
    play(h, NAN);
    lh_jump(h->loop, -5);
    lh_jump(h->loop, NAN);
    play(h, 1);
    CHECK_EQUAL(lh_now(h->loop), 11);
    CLOSE(h);
}

static void only_the_host_clock_can_be_moved(void) {
    host *h = open_on(LH_CLOCK_REAL);
    lh_set_timeout(h->loop, 1e6, note(h, "early"));
    lh_advance(h->loop, 2e6);
    lh_jump(h->loop, 2e6);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CLOSE(h);
}

static void timeout_is_the_time_to_the_next_deadline(void) {
    host *h = open_on(LH_CLOCK_HOST);
    CHECK(lh_timeout(h->loop) < 0);
    SCRIPT(h, "setTimeout(log, math.huge) setTimeout(log, 30, 'timer')");
    lh_step(h->loop, NULL);
    CHECK_EQUAL(lh_timeout(h->loop), 30);
    play(h, 10.5);
    CHECK_EQUAL(lh_timeout(h->loop), 19.5);
    SCRIPT(h, "nextTick(log, 'tick')");
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    lh_step(h->loop, NULL);
    lh_advance(h->loop, 19.5);
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CHECK(lh_timeout(h->loop) < 0);
    CHECK_LOG(h, "tick | timer");
    CLOSE(h);
}

static void a_frame_follows_the_timers_that_are_due(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *h = open_host((lh_config){profile, LH_CLOCK_HOST, .on_error = log_error});
        SCRIPT(h, "local function draw(now)\n"
                  "  log(('frame%d'):format(now))\n"
                  "  requestAnimationFrame(draw)\n"
                  "end\n"
                  "requestAnimationFrame(draw) setInterval(log, 7, 'timer')");
        play(h, 16);
        CHECK_LOG(h, "timer | timer | frame16");
        lh_advance(h->loop, 8);
        lh_step(h->loop, NULL);
        CHECK_LOG(h, "timer");
        lh_frame(h->loop);
        CHECK_EQUAL(lh_timeout(h->loop), 0);
        play(h, 0);
        lh_step(h->loop, NULL);
        CHECK_LOG(h, "frame24");
        CLOSE(h);
    }
}

static void a_frame_follows_a_timer_of_its_own_time_and_those_of_a_jump(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *h = open_host((lh_config){profile, LH_CLOCK_HOST, .on_error = log_error});
        SCRIPT(h, "setInterval(log, 16, 'timer') requestAnimationFrame(log)");
        play(h, 16);
        CHECK_LOG(h, "timer | 16 16.0");
        SCRIPT(h, "requestAnimationFrame(log)");
        lh_jump(h->loop, 100);
        play(h, 0);
        CHECK_LOG(h, "timer | 116 100.0");
        CLOSE(h);
    }
}

static void a_frame_that_nobody_asked_for_is_not_kept(void) {
    host *h = open_on(LH_CLOCK_HOST);
    play(h, 16);
    lh_queue(h->loop, LH_FRAME, note(h, "frame"));
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CLOSE(h);
}

static void the_loop_makes_frames_until_the_host_does(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "frames = 0\n"
              "function count(now)\n"
              "  frames = frames + 1\n"
              "  if now < 990 then requestAnimationFrame(count) end\n"
              "end\n"
              "requestAnimationFrame(count)");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_EQUAL(global_number(h, "frames"), 60);
    play(h, 0);
    SCRIPT(h, "requestAnimationFrame(count)");
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CHECK_EQUAL(global_number(h, "frames"), 60);
    CHECK_EQUAL(play(h, 0), LH_IDLE);
    CHECK_EQUAL(global_number(h, "frames"), 61);
    CLOSE(h);
}

static void a_stopped_clock_holds_back_no_frame_or_post_of_the_first_turn(void) {
    for (int posts = 0; posts < 2; posts++) {
        host *h = open_on(LH_CLOCK_HOST);
        push_chunk(h, "setTimeout(log, 0, 'timer') requestAnimationFrame(log)");
        lh_main(h->loop, h->L, 0);
        if (posts)
            lh_post(h->loop, note(h, "post"));
        else
            lh_frame(h->loop);
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
        CHECK_LOG(h, posts ? "post" : "0 0.0");
        play(h, 1);
        CHECK_LOG(h, posts ? "timer | 1 1.0" : "timer");
        CLOSE(h);
    }
}

int main(void) {
    RUN(time_stands_still_until_the_host_moves_it);
    RUN(advancing_passes_through_each_deadline);
    RUN(timers_do_not_depend_on_the_frame_rate);
    RUN(fractions_add_up_without_drift);
    RUN(a_jump_fires_each_overdue_timer_once);
    RUN(time_never_goes_back);
    RUN(only_the_host_clock_can_be_moved);
    RUN(timeout_is_the_time_to_the_next_deadline);
    RUN(a_frame_follows_the_timers_that_are_due);
    RUN(a_frame_follows_a_timer_of_its_own_time_and_those_of_a_jump);
    RUN(a_frame_that_nobody_asked_for_is_not_kept);
    RUN(the_loop_makes_frames_until_the_host_does);
    RUN(a_stopped_clock_holds_back_no_frame_or_post_of_the_first_turn);
    return report();
}
