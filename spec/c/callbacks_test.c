// C callbacks on the queues and timers, and holds.
#include "host.h"

static void every_queue_runs_in_its_phase(void) {
    host *h = open_on(LH_CLOCK_HOST);
    const char *names[] = {"tick", "microtask", "pending", "poll", "immediate", "close", "frame"};
    for (int queue = LH_FRAME; queue >= LH_TICK; queue--)
        CHECK(lh_queue(h->loop, queue, note(h, names[queue])) > 0);
    lh_set_timeout(h->loop, 0, note(h, "timer"));
    CHECK_EQUAL(play(h, 1), LH_IDLE);
    CHECK_LOG(h, "tick | microtask | timer | pending | poll | immediate | close | frame");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void c_and_lua_share_queues_and_ids(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "setImmediate(log, 1) from_lua = setTimeout(log, 5, 'cleared from C')");
    lh_queue(h->loop, LH_IMMEDIATE, note(h, "2"));
    lua_pushinteger(h->L, lh_set_timeout(h->loop, 5, note(h, "cleared from Lua")));
    lua_setglobal(h->L, "from_c");
    SCRIPT(h, "setImmediate(log, 3) clearTimeout(from_c)");
    lua_getglobal(h->L, "from_lua");
    CHECK(lh_clear(h->loop, lua_tointeger(h->L, -1)));
    lua_pop(h->L, 1);
    lh_run(h->loop);
    CHECK_LOG(h, "1 | 2 | 3");
    CLOSE(h);
}

static void litter(lua_State *L, void *data) {
    CHECK_EQUAL(lua_gettop(L), 0);
    for (int i = 0; i < LUA_MINSTACK; i++) lua_pushinteger(L, i);
    log_text(data, "ran");
}

static void a_callback_has_a_stack_of_its_own(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lua_pushliteral(h->L, "the host's");
    lh_queue(h->loop, LH_TICK, with_host(h, litter));
    lh_set_timeout(h->loop, 1, with_host(h, litter));
    lh_run(h->loop);
    CHECK_LOG(h, "ran | ran");
    CHECK_TEXT(lua_tostring(h->L, -1), "the host's");
    lua_pop(h->L, 1);
    CLOSE(h);
}

static void an_interval_keeps_its_data_until_cleared(void) {
    host *h = open_on(LH_CLOCK_HOST);
    lh_id id = lh_set_interval(h->loop, 10, note(h, "again"));
    play(h, 35);
    CHECK_LOG(h, "again | again | again");
    CHECK(lh_is_pending(h->loop, id));
    CHECK_EQUAL(h->notes, 1);
    CHECK(lh_clear(h->loop, id));
    CHECK_EQUAL(h->notes, 0);
    CHECK_EQUAL(play(h, 35), LH_IDLE);
    CLOSE(h);
}

static lh_id own_id;

static void clear_self(lua_State *L, void *data) {
    lh_clear(lh_get(L), own_id);
    log_note(L, data);
}

static void a_callback_that_clears_itself_keeps_its_data_until_it_returns(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_callback callback = note(h, "once");
    callback.run = clear_self;
    own_id = lh_set_interval(h->loop, 10, callback);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "once");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void tasks_can_be_cleared_but_not_ticks_or_microtasks(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    for (int queue = LH_TICK; queue <= LH_FRAME; queue++) {
        lh_id id = lh_queue(h->loop, queue, note(h, "ran"));
        CHECK_EQUAL(lh_clear(h->loop, id), queue > LH_MICROTASK);
    }
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "ran | ran");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void a_spent_id_is_harmless(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_id spent = lh_set_timeout(h->loop, 1, note(h, "ran"));
    lh_run(h->loop);
    CHECK_LOG(h, "ran");
    for (int i = 0; i < 100000; i++) {
        lh_id id = lh_set_timeout(h->loop, 1, note(h, "cleared"));
        if (!CHECK(id > 0 && id != spent && !lh_clear(h->loop, spent) && lh_clear(h->loop, id)))
            break;
    }
    const lh_id ids[] = {spent, 0, -1, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        CHECK(!lh_is_pending(h->loop, ids[i]));
        CHECK(!lh_set_ref(h->loop, ids[i], true));
        CHECK(!lh_clear(h->loop, ids[i]));
        CHECK(!lh_queue_as(h->loop, ids[i], LH_POLL, note(h, "no owner")));
    }
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void a_call_that_fails_releases_the_data(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    CHECK(!lh_queue(h->loop, (lh_queue_kind)7, note(h, "no such queue")));
    CHECK_EQUAL(h->notes, 0);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CLOSE(h);
}

static void ref_says_what_keeps_the_loop_alive(void) {
    host *h = open_on(LH_CLOCK_HOST);
    lh_id ids[] = {lh_set_timeout(h->loop, 10, note(h, "timer")),
                   lh_hold(h->loop, "socket", NO_CALLBACK)};
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
        CHECK(lh_set_ref(h->loop, ids[i], false));
    }
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK(lh_set_ref(h->loop, ids[1], true));
    CHECK_EQUAL(play(h, 10), LH_WAITING);
    CHECK_LOG(h, "timer");
    CLOSE(h);
}

// A game steps every frame, whether or not anything keeps the loop alive.
static void an_unreferenced_timer_still_fires_as_the_host_advances(void) {
    host *h = open_on(LH_CLOCK_HOST);
    lh_set_ref(h->loop, lh_set_interval(h->loop, 10, note(h, "timer")), false);
    CHECK_EQUAL(play(h, 25), LH_IDLE);
    CHECK_LOG(h, "timer | timer");
    CLOSE(h);
}

static void a_hold_is_listed_and_clearing_it_is_no_cancellation(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_id hold = lh_hold(h->loop, "socket", note(h, "cancelled"));
    SCRIPT(h, "for _, item in ipairs(loophost.pending()) do log(item.kind) end");
    CHECK_LOG(h, "socket");
    CHECK(lh_clear(h->loop, hold));
    CHECK_EQUAL(h->notes, 0);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CLOSE(h);
}

static void a_hold_keeps_the_virtual_clock_at_real_speed(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_id hold = lh_hold(h->loop, "socket", NO_CALLBACK);
    lh_set_timeout(h->loop, 1e6, note(h, "late"));
    lh_set_timeout(h->loop, 5, note(h, "soon"));
    for (int i = 0; i < 100 && !h->log[0]; i++) {
        sleep_ms(1);
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_WAITING);
    }
    CHECK_LOG(h, "soon");
    lh_clear(h->loop, hold);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "late");
    CLOSE(h);
}

static int start_work(lua_State *L) {
    host *h = upvalue_host(L);
    for (int queue = LH_TICK; queue <= LH_FRAME; queue++) lh_queue(h->loop, queue, note(h, "task"));
    lh_set_interval(h->loop, 1, note(h, "timer"));
    lh_post(h->loop, note(h, "post"));
    own_id = lh_hold(h->loop, "socket", note(h, "cancelled"));
    return 0;
}

static void work_from_c_goes_with_its_scope_but_a_post_does_not(void) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "start", start_work);
    SCRIPT(h, "scope = loophost.scope() scope:run(start)");
    CHECK(lh_queue_as(h->loop, own_id, LH_POLL, note(h, "owned")));
    SCRIPT(h, "scope:cancel()");
    CHECK(!lh_is_pending(h->loop, own_id));
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    CHECK_LOG(h, "cancelled | post");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void work_for_a_scope_that_is_cancelled_already_is_dropped_at_once(void) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "start", start_work);
    SCRIPT(h, "local scope = loophost.scope()\n"
              "scope:run(function() scope:cancel() start() log('returned') end)");
    CHECK_LOG(h, "cancelled | returned");
    CHECK(!lh_is_pending(h->loop, own_id));
    CHECK_EQUAL(play(h, 16), LH_IDLE);
    CHECK_LOG(h, "post");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static int take_hold(lua_State *L) {
    own_id = lh_hold(lh_get(L), "socket", NO_CALLBACK);
    return 0;
}

static void a_paused_scope_holds_what_is_queued_for_it(void) {
    host *h = open_on(LH_CLOCK_HOST);
    define(h, "hold", take_hold);
    SCRIPT(h, "scope = loophost.scope() scope:run(hold) scope:pause()");
    lh_queue_as(h->loop, own_id, LH_POLL, note(h, "owned"));
    lh_queue(h->loop, LH_POLL, note(h, "free"));
    CHECK_EQUAL(play(h, 16), LH_WAITING);
    CHECK_LOG(h, "free");
    CHECK(lh_timeout(h->loop) < 0);
    SCRIPT(h, "scope:resume()");
    play(h, 16);
    CHECK_LOG(h, "owned");
    CLOSE(h);
}

int main(void) {
    RUN(every_queue_runs_in_its_phase);
    RUN(c_and_lua_share_queues_and_ids);
    RUN(a_callback_has_a_stack_of_its_own);
    RUN(an_interval_keeps_its_data_until_cleared);
    RUN(a_callback_that_clears_itself_keeps_its_data_until_it_returns);
    RUN(tasks_can_be_cleared_but_not_ticks_or_microtasks);
    RUN(a_spent_id_is_harmless);
    RUN(a_call_that_fails_releases_the_data);
    RUN(ref_says_what_keeps_the_loop_alive);
    RUN(an_unreferenced_timer_still_fires_as_the_host_advances);
    RUN(a_hold_is_listed_and_clearing_it_is_no_cancellation);
    RUN(a_hold_keeps_the_virtual_clock_at_real_speed);
    RUN(work_from_c_goes_with_its_scope_but_a_post_does_not);
    RUN(work_for_a_scope_that_is_cancelled_already_is_dropped_at_once);
    RUN(a_paused_scope_holds_what_is_queued_for_it);
    return report();
}
