// Errors that no script handled reach the host, and the loop goes on.
#include "host.h"

static void the_callback_gets_each_error_with_its_traceback(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "local function inner() error('boom') end\n"
              "setTimeout(function() inner() end)\n"
              "setTimeout(log, 5, 'goes on')");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "UNCAUGHT | goes on");
    CHECK_TEXT(h->error.message, "script:1: boom");
    if (CHECK_CONTAINS(h->error.traceback, "script:2:"))
        CHECK(h->error.traceback[strlen(h->error.traceback) - 1] != '\n');
    CLOSE(h);
}

static void with_no_callback_the_step_returns_each_error(void) {
    host *h = open_host((lh_config){.clock = LH_CLOCK_VIRTUAL});
    SCRIPT(h, "setTimeout(error, 1, 'first', 0)\n"
              "setTimeout(function() Promise.reject('second') Promise.reject('third') end)\n"
              "setTimeout(log, 1, 'goes on')");
    const char *messages[] = {"first", "second", "third"};
    for (int i = 0; i < 3 && CHECK_EQUAL(lh_step(h->loop, NULL), LH_ERROR); i++) {
        lua_gc(h->L, LUA_GCCOLLECT);
        const lh_error *error = lh_last_error(h->loop);
        CHECK_EQUAL(error->kind, i == 0 ? LH_UNCAUGHT_ERROR : LH_UNHANDLED_REJECTION);
        CHECK_TEXT(error->message, messages[i]);
        CHECK(error->traceback);
        CHECK_LOG(h, "");
    }
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "goes on");
    CLOSE(h);
}

static void errors_from_one_job_or_from_between_steps_are_all_kept(void) {
    host *h = open_host((lh_config){.clock = LH_CLOCK_VIRTUAL});
    SCRIPT(h, "local target = loophost.events()\n"
              "for i = 1, 2 do target:addEventListener('x', function() error(i) end) end\n"
              "target:dispatchEvent('x')\n"
              "nextTick(function() target:dispatchEvent('x') end)");
    for (int i = 0; i < 9 && lh_step(h->loop, NULL) == LH_ERROR; i++)
        log_text(h, lh_last_error(h->loop)->message);
    CHECK_LOG(h, "1 | 2 | 1 | 2");
    CLOSE(h);
}

static bool is_fatal(lh_profile profile, const char *source, const char *kind) {
    host *h = open_host((lh_config){profile, LH_CLOCK_VIRTUAL, .on_error = log_error});
    SCRIPT(h, source);
    lh_run(h->loop);
    CHECK_LOG(h, kind);
    bool fatal = h->error.fatal;
    CLOSE(h);
    return fatal;
}

static void fatal_follows_the_profile(void) {
    CHECK(is_fatal(LH_PROFILE_NODE, "nextTick(error)", "UNCAUGHT"));
    CHECK(is_fatal(LH_PROFILE_NODE10, "nextTick(error)", "UNCAUGHT"));
    CHECK(!is_fatal(LH_PROFILE_BROWSER, "nextTick(error)", "UNCAUGHT"));
    CHECK(is_fatal(LH_PROFILE_NODE, "Promise.reject()", "UNHANDLED"));
    CHECK(!is_fatal(LH_PROFILE_NODE10, "Promise.reject()", "UNHANDLED"));
    CHECK(!is_fatal(LH_PROFILE_BROWSER, "Promise.reject()", "UNHANDLED"));
}

static void a_value_can_ask_to_be_contained(void) {
    const char *sources[] = {"nextTick(error, setmetatable({}, { __nonfatal = true }))",
                             "Promise.reject(setmetatable({}, { __nonfatal = true }))"};
    for (int i = 0; i < 2; i++) CHECK(!is_fatal(LH_PROFILE_NODE, sources[i], "CONTAINED"));
}

static void any_value_becomes_text(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "nextTick(error, setmetatable({}, { __tostring = function() return 'mine' end }))");
    lh_run(h->loop);
    CHECK_TEXT(h->error.message, "mine");
    SCRIPT(h, "nextTick(error, setmetatable({}, { __tostring = error }))");
    lh_run(h->loop);
    CHECK(h->error.message[0]);
    CHECK_LOG(h, "UNCAUGHT | UNCAUGHT");
    CLOSE(h);
}

static void a_script_handler_comes_first(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "loophost.on('uncaughtException', function(err) log(err) end)\n"
              "nextTick(error, 'handled', 0)");
    lh_run(h->loop);
    CHECK_LOG(h, "handled");
    CLOSE(h);
}

static void log_and_stop(void *user, const lh_error *error) {
    log_error(user, error);
    lh_stop(((host *)user)->loop);
}

static void the_callback_can_stop_the_run(void) {
    host *h = open_host((lh_config){.clock = LH_CLOCK_VIRTUAL, .on_error = log_and_stop});
    SCRIPT(h, "nextTick(error) nextTick(log, 'later')");
    CHECK_EQUAL(lh_run(h->loop), LH_BUSY);
    CHECK_LOG(h, "UNCAUGHT");
    lh_run(h->loop);
    CHECK_LOG(h, "later");
    CLOSE(h);
}

static void raise_from_c(lua_State *L, void *data) {
    (void)data;
    luaL_error(L, "from C");
}

static void an_error_in_a_c_callback_is_uncaught_and_its_data_released(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_callback callback = note(h, "");
    callback.run = raise_from_c;
    lh_queue(h->loop, LH_IMMEDIATE, callback);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "UNCAUGHT");
    CHECK_CONTAINS(h->error.message, "from C");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void a_main_script_that_fails_is_uncaught_before_its_ticks(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    push_chunk(h, "nextTick(log, 'tick') error('early')");
    lh_main(h->loop, h->L, 0);
    lh_run(h->loop);
    CHECK_LOG(h, "UNCAUGHT | tick");
    CHECK_TEXT(h->error.message, "script:1: early");
    CLOSE(h);
}

static void run_reports_a_main_script_that_can_never_finish(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    push_chunk(h, "\nawait(Promise.new(function() end))");
    lh_main(h->loop, h->L, 0);
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "");
    lh_run(h->loop);
    CHECK_LOG(h, "STALLED");
    CHECK_CONTAINS(h->error.traceback, "script:2:");
    CLOSE(h);
}

static void main_refuses_or_reports_what_is_no_function(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    luaL_loadbuffer(h->L, "if", 2, "=script");
    if (lh_main(h->loop, h->L, 0)) {
        lh_run(h->loop);
        CHECK_LOG(h, "UNCAUGHT");
    }
    CLOSE(h);
}

int main(void) {
    RUN(the_callback_gets_each_error_with_its_traceback);
    RUN(with_no_callback_the_step_returns_each_error);
    RUN(errors_from_one_job_or_from_between_steps_are_all_kept);
    RUN(fatal_follows_the_profile);
    RUN(a_value_can_ask_to_be_contained);
    RUN(any_value_becomes_text);
    RUN(a_script_handler_comes_first);
    RUN(the_callback_can_stop_the_run);
    RUN(an_error_in_a_c_callback_is_uncaught_and_its_data_released);
    RUN(a_main_script_that_fails_is_uncaught_before_its_ticks);
    RUN(run_reports_a_main_script_that_can_never_finish);
    RUN(main_refuses_or_reports_what_is_no_function);
    return report();
}
