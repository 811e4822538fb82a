// Sleeping in somebody else's wait: with that loop in charge, or as the back end of ours.
#include "host.h"

#include <math.h>
#include <pthread.h>

static Bell bell;
static lh_id hold;

static void wake(void *user) {
    (void)user;
    bell_ring(&bell);
}

static void wait_for_wake(void *user, double ms) {
    (void)user;
    if (ms < 0) bell_wait(&bell, INT64_MAX);
    if (ms > 0) sleep_ms((int)ceil(ms));
}

// Returns how many times it slept.
static int run_in_poll(host *h) {
    int sleeps = 0;
    for (; lh_step(h->loop, NULL) != LH_IDLE; sleeps++) wait_for_wake(h, lh_timeout(h->loop));
    return sleeps;
}

static void the_timeout_is_enough_to_sleep_by(void) {
    for (lh_profile profile = LH_PROFILE_NODE; profile <= LH_PROFILE_BROWSER; profile++) {
        host *h = open_host((lh_config){profile, .on_error = log_error, .on_wake = wake});
        SCRIPT(h, "setTimeout(function() log(1) setTimeout(log, 10, 2) end, 10)");
        CHECK(run_in_poll(h) <= 3);
        CHECK_LOG(h, "1 | 2");
        SCRIPT(h, "requestAnimationFrame(function() log('frame') end)");
        CHECK(run_in_poll(h) <= 2);
        CHECK_LOG(h, "frame");
        CLOSE(h);
    }
}

static void let_go(lua_State *L, void *data) {
    log_text(data, "posted");
    lh_clear(lh_get(L), hold);
}

static void *post_soon(void *data) {
    host *h = data;
    sleep_ms(10);
    lh_post(h->loop, with_host(h, let_go));
    return NULL;
}

static pthread_t start_poster(host *h) {
    hold = lh_hold(h->loop, "thread", NO_CALLBACK);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CHECK(lh_timeout(h->loop) < 0);
    pthread_t thread;
    pthread_create(&thread, NULL, post_soon, h);
    return thread;
}

static void each_post_wakes_the_loop_in_charge(void) {
    host *h = open_host((lh_config){.on_error = log_error, .on_wake = wake});
    for (int i = 0; i < 2; i++) {
        pthread_t thread = start_poster(h);
        CHECK(run_in_poll(h) <= 2);
        pthread_join(thread, NULL);
        CHECK_LOG(h, "posted");
    }
    lh_post(h->loop, note(h, "ready"));
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    CLOSE(h);
}

static void run_sleeps_until_a_post_on_every_clock(void) {
    for (lh_clock clock = LH_CLOCK_REAL; clock <= LH_CLOCK_HOST; clock++) {
        host *h = open_on(clock);
        pthread_t thread = start_poster(h);
        CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
        pthread_join(thread, NULL);
        CHECK_LOG(h, "posted");
        CLOSE(h);
    }
}

static void complete(void *data, double ms) {
    host *h = data;
    log_text(h, ms < 0 ? "wait" : ms == 0 ? "look" : "nap");
    if (ms == 0) return;
    lh_queue_as(h->loop, hold, LH_POLL, note(h, "result"));
    lh_clear(h->loop, hold);
}

static bool watch(void *data, const char *name, bool wanted) {
    log_text(data, name);
    append(data, " ", wanted ? "on" : "off");
    return strcmp(name, "SIGHUP") == 0;
}

static void log_close(void *data) {
    host *h = data;
    log_text(h, h->notes ? "closed too early" : "closed");
}

static void a_back_end_is_polled_only_while_there_is_a_hold(void) {
    host *h = open_on(LH_CLOCK_REAL);
    lh_backend backend = {.poll = complete, .wake = wake, .data = h};
    CHECK(lh_set_backend(h->loop, &backend));
    CHECK(!lh_set_backend(h->loop, &backend));
    lh_set_timeout(h->loop, 2, note(h, "timer"));
    lh_run(h->loop);
    CHECK_LOG(h, "timer");

    hold = lh_hold(h->loop, "device", NO_CALLBACK);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    CHECK_LOG(h, "look");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_CONTAINS(h->log, "wait | result");
    h->log[0] = '\0';
    CLOSE(h);
}

static void a_post_wakes_the_back_end(void) {
    host *h = open_on(LH_CLOCK_REAL);
    lh_set_backend(h->loop, &(lh_backend){.poll = wait_for_wake, .wake = wake});
    pthread_t thread = start_poster(h);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    pthread_join(thread, NULL);
    CHECK_LOG(h, "posted");
    CLOSE(h);
}

static void a_back_end_watches_signals_and_is_closed_last(void) {
    host *h = open_on(LH_CLOCK_REAL);
    lh_set_backend(h->loop, &(lh_backend){wait_for_wake, wake, watch, log_close, NULL, h, NULL});
    SCRIPT(h, "first, second = loophost.on('SIGHUP', log), loophost.on('SIGHUP', type)\n"
              "log((pcall(loophost.on, 'SIGNONE', log)))");
    CHECK_LOG(h, "SIGHUP on | SIGNONE on | false");
    lua_pushliteral(h->L, "delivered");
    lh_dispatch(h->loop, h->L, 0, "SIGHUP", 1);
    lh_run(h->loop);
    SCRIPT(h, "first() log('one left') second()");
    CHECK_LOG(h, "delivered | one left | SIGHUP off");
    lh_hold(h->loop, "device", note(h, "cancelled"));
    lh_free(h->loop);
    CHECK_LOG(h, "closed");
    CLOSE(h);
}

int main(void) {
    bell_init(&bell);
    RUN(the_timeout_is_enough_to_sleep_by);
    RUN_THREADED(each_post_wakes_the_loop_in_charge);
    RUN_THREADED(run_sleeps_until_a_post_on_every_clock);
    RUN(a_back_end_is_polled_only_while_there_is_a_hold);
    RUN_THREADED(a_post_wakes_the_back_end);
    RUN(a_back_end_watches_signals_and_is_closed_last);
    bell_destroy(&bell);
    return report();
}
