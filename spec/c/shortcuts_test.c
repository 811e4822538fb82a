// A job that skips the queue still counts against a step's budget.
#include "host.h"

// The script logs 1 to 5, one job each.
static void check_two_jobs_a_step(const char *script) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, script);
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.jobs = 2}), LH_BUSY);
    CHECK_LOG(h, "1 | 2");
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){.jobs = 2}), LH_BUSY);
    CHECK_LOG(h, "3 | 4");
    CHECK_EQUAL(lh_step(h->loop, &(lh_budget){0}), LH_IDLE);
    CHECK_LOG(h, "5");
    CLOSE(h);
}

static void an_await_that_goes_on_at_once_is_a_job(void) {
    check_two_jobs_a_step("async(function() for i = 1, 5 do log(await(i)) end end)()");
}

static void a_handler_that_is_handed_over_to_is_a_job(void) {
    check_two_jobs_a_step("local p = Promise.resolve()\n"
                          "for i = 1, 5 do p = p:andThen(function() log(i) end) end");
}

static void a_function_that_another_resumes_is_a_job(void) {
    check_two_jobs_a_step("local count = async(function(first)\n"
                          "  for i = first, 5, 2 do log(await(i)) end\n"
                          "end)\n"
                          "count(1) count(2)");
}

int main(void) {
    RUN(an_await_that_goes_on_at_once_is_a_job);
    RUN(a_handler_that_is_handed_over_to_is_a_job);
    RUN(a_function_that_another_resumes_is_a_job);
    return report();
}
