// Promises, async calls and events that pass between C and Lua.
#include "host.h"

static lh_id last_promise;

// load(cancellable) returns a promise that the test settles.
static int load(lua_State *L) {
    host *h = upvalue_host(L);
    lh_callback on_cancel = lua_toboolean(L, 1) ? note(h, "cancelled") : NO_CALLBACK;
    last_promise = lh_promise(h->loop, L, "texture", on_cancel);
    return 1;
}

static host *start(const char *source) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "load", load);
    push_chunk(h, source);
    CHECK(lh_main(h->loop, h->L, 0));
    return h;
}

static void a_promise_holds_the_loop_until_it_is_resolved(void) {
    host *h = start("log(await(load(true)))");
    CHECK_EQUAL(play(h, 16), LH_WAITING);
    SCRIPT(h, "log(loophost.pending()[1].kind) collectgarbage()");
    lua_pushinteger(h->L, 1);
    lua_pushnil(h->L);
    lua_pushinteger(h->L, 3);
    CHECK(lh_resolve(h->loop, h->L, last_promise, 3));
    CHECK_LOG(h, "texture");
    CHECK(!lh_is_pending(h->loop, last_promise));
    CHECK_EQUAL(lh_timeout(h->loop), 0);
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    CHECK_LOG(h, "1 nil 3");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void a_promise_settles_once_and_pops_even_when_spent(void) {
    host *h = start("log(pcall(await, load()))");
    lua_pushboolean(h->L, false);
    CHECK(lh_reject(h->loop, h->L, last_promise));
    lua_pushliteral(h->L, "late");
    CHECK(!lh_reject(h->loop, h->L, last_promise));
    lua_pushliteral(h->L, "later");
    CHECK(!lh_resolve(h->loop, h->L, last_promise, 1));
    play(h, 16);
    CHECK_LOG(h, "false false");
    CLOSE(h);
}

static void only_a_promise_can_be_settled(void) {
    host *h = open_on(LH_CLOCK_HOST);
    CHECK(!lh_resolve(h->loop, h->L, lh_set_timeout(h->loop, 1, note(h, "timer")), 0));
    CHECK(!lh_resolve(h->loop, h->L, lh_hold(h->loop, "socket", NO_CALLBACK), 0));
    play(h, 16);
    CHECK_LOG(h, "timer");
    CLOSE(h);
}

static void resolving_with_a_promise_adopts_it(void) {
    host *h = start("inner = Promise.delay(20, 'inner') log(await(load()))");
    lua_getglobal(h->L, "inner");
    lh_resolve(h->loop, h->L, last_promise, 1);
    play(h, 20);
    CHECK_LOG(h, "inner");
    CLOSE(h);
}

static void a_cleared_promise_stays_pending(void) {
    host *h = start("promise = load(true)");
    CHECK(lh_clear(h->loop, last_promise));
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    SCRIPT(h, "log(promise:status())");
    CHECK_LOG(h, "pending");
    CLOSE(h);
}

static void a_scope_cancels_its_promise(void) {
    host *h = start("local scope = loophost.scope()\n"
                    "local promise = scope:run(load, true)\n"
                    "scope:cancel()\n"
                    "log(loophost.isCancelled(select(2, pcall(await, promise))))");
    CHECK(!lh_resolve(h->loop, h->L, last_promise, 0));
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    CHECK_LOG(h, "cancelled | true");
    CLOSE(h);
}

static void check_time_out(const char *setup, const char *log, bool still_pending) {
    host *h = start(setup);
    SCRIPT(h, "promise:timeout(10):catch(function(err) log(err.code) end)");
    play(h, 16);
    CHECK_LOG(h, log);
    CHECK_EQUAL(lh_is_pending(h->loop, last_promise), still_pending);
    CLOSE(h);
}

static void a_time_out_takes_back_work_that_nothing_else_waits_for(void) {
    check_time_out("promise = load(true)", "cancelled | ETIMEDOUT", false);
    check_time_out("promise = load(true) promise:andThen(log)", "ETIMEDOUT", true);
    check_time_out("promise = load(false)", "ETIMEDOUT", true);
}

static void log_result(lua_State *L, void *data) { log_stack(data, L); }

static void a_call_runs_up_to_its_first_await_and_gives_its_values(void) {
    host *h = open_on(LH_CLOCK_HOST);
    push_chunk(h, "log(...) await(Promise.delay(20)) return 'a', nil, 'c'");
    lua_pushinteger(h->L, 1);
    lua_pushnil(h->L);
    CHECK(lh_call(h->loop, h->L, 2, with_host(h, log_result)));
    CHECK_LOG(h, "1 nil");
    CHECK_EQUAL(play(h, 16), LH_WAITING);
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    CHECK_LOG(h, "true a nil c");
    CLOSE(h);
}

static void log_failure(lua_State *L, void *data) {
    CHECK_EQUAL(lua_gettop(L), 3);
    CHECK_CONTAINS(lua_tostring(L, 3), "script:2:");
    lua_settop(L, 2);
    log_stack(data, L);
}

static void a_failed_call_gives_its_reason_and_traceback(void) {
    host *h = open_on(LH_CLOCK_HOST);
    push_chunk(h, "await(1)\nerror(42)");
    lh_call(h->loop, h->L, 0, with_host(h, log_failure));
    play(h, 16);
    CHECK_LOG(h, "false 42");
    push_chunk(h, "error(42)");
    lh_call(h->loop, h->L, 0, NO_CALLBACK);
    play(h, 16);
    CHECK_LOG(h, "UNHANDLED");
    CLOSE(h);
}

static int call_argument(lua_State *L) {
    host *h = upvalue_host(L);
    CHECK(lh_call(h->loop, L, lua_gettop(L) - 1, note(h, "done")));
    CHECK_EQUAL(lua_gettop(L), 0);
    return 0;
}

static void a_call_can_come_from_any_lua_thread(void) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "call", call_argument);
    SCRIPT(h, "coroutine.wrap(call)(function(x) log(await(x)) end, 'value') collectgarbage()");
    play(h, 16);
    CHECK_LOG(h, "value | done");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void a_call_that_goes_with_its_scope_releases_its_data(void) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "call", call_argument);
    SCRIPT(h, "local scope <close> = loophost.scope()\n"
              "scope:run(call, function() await(Promise.delay(10)) log('woke') end)");
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    h->log[0] = '\0';
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void a_main_script_gets_arguments_and_may_run_the_loop(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    push_chunk(h, "local x = ...\n"
                  "log(loophost.run(function() return await(Promise.delay(5, x)) end))");
    lua_pushliteral(h->L, "argument");
    CHECK(lh_main(h->loop, h->L, 1));
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "argument");
    CLOSE(h);
}

static void an_event_is_a_task_with_a_checkpoint_after_each_listener(void) {
    host *h = open_on(LH_CLOCK_HOST);
    CHECK(lh_push_events(h->loop, h->L));
    lua_pushvalue(h->L, -1);
    lua_setglobal(h->L, "input");
    SCRIPT(h, "for i = 1, 2 do\n"
              "  input:addEventListener('key', function(...) log(i, ...) nextTick(log, 't') end)\n"
              "end\n"
              "setImmediate(log, 'immediate')");
    CHECK(lh_has_listeners(h->loop, h->L, -1, "key"));
    CHECK(!lh_has_listeners(h->loop, h->L, 1, "unheard"));
    lua_pushliteral(h->L, "up");
    lua_pushnil(h->L);
    CHECK(lh_dispatch(h->loop, h->L, -3, "key", 2));
    CHECK(lh_dispatch(h->loop, h->L, 1, "unheard", 0));
    lua_pop(h->L, 1);
    CHECK_LOG(h, "");
    while (!h->log[0] && lh_step(h->loop, &(lh_budget){.jobs = 1}) == LH_BUSY) {
    }
    CHECK_LOG(h, "1 up nil");
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    CHECK_LOG(h, "t | 2 up nil | t | immediate");
    CLOSE(h);
}

static void target_zero_is_the_handlers_set_with_on(void) {
    host *h = open_on(LH_CLOCK_HOST);
    CHECK(!lh_has_listeners(h->loop, h->L, 0, "beforeExit"));
    SCRIPT(h, "loophost.on('beforeExit', log)");
    CHECK(lh_has_listeners(h->loop, h->L, 0, "beforeExit"));
    lua_pushliteral(h->L, "from C");
    CHECK(lh_dispatch(h->loop, h->L, 0, "beforeExit", 1));
    play(h, 16);
    CHECK_LOG(h, "from C");
    CLOSE(h);
}

static void an_event_for_what_is_no_target_fails_and_pops(void) {
    host *h = open_on(LH_CLOCK_HOST);
    lua_newtable(h->L);
    lua_pushinteger(h->L, 1);
    CHECK(!lh_dispatch(h->loop, h->L, 1, "key", 1));
    lua_pop(h->L, 1);
    CLOSE(h);
}

int main(void) {
    RUN(a_promise_holds_the_loop_until_it_is_resolved);
    RUN(a_promise_settles_once_and_pops_even_when_spent);
    RUN(only_a_promise_can_be_settled);
    RUN(resolving_with_a_promise_adopts_it);
    RUN(a_cleared_promise_stays_pending);
    RUN(a_scope_cancels_its_promise);
    RUN(a_time_out_takes_back_work_that_nothing_else_waits_for);
    RUN(a_call_runs_up_to_its_first_await_and_gives_its_values);
    RUN(a_failed_call_gives_its_reason_and_traceback);
    RUN(a_call_can_come_from_any_lua_thread);
    RUN(a_call_that_goes_with_its_scope_releases_its_data);
    RUN(a_main_script_gets_arguments_and_may_run_the_loop);
    RUN(an_event_is_a_task_with_a_checkpoint_after_each_listener);
    RUN(target_zero_is_the_handlers_set_with_on);
    RUN(an_event_for_what_is_no_target_fails_and_pops);
    return report();
}
