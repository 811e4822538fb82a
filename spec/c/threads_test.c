// Posting from other threads, and a loop on each of many threads.
#include "host.h"

#include <pthread.h>

enum { POSTERS = 4, POSTS_EACH = 250000, LOOPS = 8 };

// A post's data points at its own cell, which says who sent it, and as which number.
static struct {
    lh_loop *loop;
    lh_id hold;
    unsigned char releases[POSTERS * POSTS_EACH];
    int received[POSTERS], total, out_of_order;
    atomic_int refused;
} mail;

static void receive(lua_State *L, void *data) {
    (void)L;
    ptrdiff_t cell = (unsigned char *)data - mail.releases;
    mail.out_of_order += cell % POSTS_EACH != mail.received[cell / POSTS_EACH]++;
    if (++mail.total == POSTERS * POSTS_EACH) lh_clear(mail.loop, mail.hold);
}

static void count_release(void *data) { ++*(unsigned char *)data; }

static void *post_all(void *first_cell) {
    for (int i = 0; i < POSTS_EACH; i++) {
        lh_callback callback = {receive, count_release, (unsigned char *)first_cell + i};
        if (!lh_post(mail.loop, callback)) mail.refused++;
    }
    return NULL;
}

static void four_threads_post_a_million_jobs(void) {
    host *h = open_on(LH_CLOCK_REAL);
    mail.loop = h->loop;
    mail.hold = lh_hold(h->loop, "posters", NO_CALLBACK);
    pthread_t threads[POSTERS];
    for (int i = 0; i < POSTERS; i++)
        pthread_create(&threads[i], NULL, post_all, &mail.releases[i * POSTS_EACH]);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    for (int i = 0; i < POSTERS; i++) {
        pthread_join(threads[i], NULL);
        CHECK_EQUAL(mail.received[i], POSTS_EACH);
    }
    CHECK_EQUAL(mail.refused, 0);
    CHECK_EQUAL(mail.out_of_order, 0);
    for (size_t i = 0; i < sizeof mail.releases && CHECK_EQUAL(mail.releases[i], 1); i++) {
    }
    CLOSE(h);
}

static void equal_posts_are_not_merged_and_run_in_the_poll_phase(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_queue(h->loop, LH_IMMEDIATE, note(h, "immediate"));
    lh_callback callback = {.run = log_note, .data = &(note_data){h, "post"}};
    for (int i = 0; i < 3; i++) CHECK(lh_post(h->loop, callback));
    lh_queue(h->loop, LH_PENDING, note(h, "pending"));
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "pending | post | post | post | immediate");
    CLOSE(h);
}

static void *run_own_loop(void *data) {
    int *number = data;
    host *h = open_host((lh_config){*number % 3, LH_CLOCK_VIRTUAL, 0, 1e6, .on_error = log_error});
    push_chunk(h, "local number, jobs = ..., {}\n"
                  "for i = 1, 1000 do\n"
                  "  jobs[i] = loophost.scope():run(async(function()\n"
                  "    sum = await(Promise.delay(i % 17, number)) + (sum or 0)\n"
                  "  end))\n"
                  "end\n"
                  "await(Promise.all(jobs))");
    lua_pushinteger(h->L, *number);
    lh_main(h->loop, h->L, 1);
    lh_run(h->loop);
    *number = (int)global_number(h, "sum");
    CLOSE(h);
    return NULL;
}

static void each_thread_has_a_loop_of_its_own(void) {
    pthread_t threads[LOOPS];
    int numbers[LOOPS];
    for (int i = 0; i < LOOPS; i++) {
        numbers[i] = i + 1;
        pthread_create(&threads[i], NULL, run_own_loop, &numbers[i]);
    }
    for (int i = 0; i < LOOPS; i++) {
        pthread_join(threads[i], NULL);
        CHECK_EQUAL(numbers[i], (i + 1) * 1000);
    }
}

int main(void) {
    RUN_THREADED(four_threads_post_a_million_jobs);
    RUN(equal_posts_are_not_merged_and_run_in_the_poll_phase);
    RUN_THREADED(each_thread_has_a_loop_of_its_own);
    return report();
}
