// Scripts and hosts that do the unlikely thing at the worst moment. Most came from the fuzzer.
#include "faults.h"
#include "host.h"

#define SPIN "function spin() while true do end end\n"

// After after(n, fn), each allocation runs a whole collection, and the finalizer of the nth calls
// fn.
#define AFTER                                                                                      \
    "function after(count, fn)\n"                                                                  \
    "  setmetatable({}, { __gc = function()\n"                                                     \
    "    if count > 1 then after(count - 1, fn) else fn() end\n"                                   \
    "  end })\n"                                                                                   \
    "  collectgarbage('incremental', 4, 1000, 30) collectgarbage('restart')\n"                     \
    "end\n"

static void check_audit(host *h) {
    const char *wrong = audit(h->loop);
    check(HERE, !wrong, "%s", wrong);
}

static void refused_yields_do_not_hide_from_the_watchdog(void) {
    host *h = open_host((lh_config){.watchdog_ms = 10, .on_error = log_error});
    SCRIPT(h, "setImmediate(async(function()\n"
              "  for _ = 1, 1e7 do pcall(coroutine.yield) end\n"
              "end))");
    lh_run(h->loop);
    CHECK_LOG(h, "WATCHDOG");
    CLOSE(h);
}

static void short_async_functions_do_not_hide_from_the_watchdog(void) {
    host *h = open_host((lh_config){.watchdog_ms = 10, .on_error = log_error});
    SCRIPT(h, "tree = async(function(depth)\n"
              "  coroutine.running() -- so that each gets a new coroutine\n"
              "  if depth > 0 then tree(depth - 1) tree(depth - 1) end\n"
              "end)\n"
              "setImmediate(tree, 20)");
    lh_run(h->loop);
    CHECK_LOG(h, "WATCHDOG");
    CLOSE(h);
}

static void the_watchdog_covers_the_text_of_a_returned_error(void) {
    host *h = open_host((lh_config){.watchdog_ms = 10});
    SCRIPT(h, "setImmediate(error, setmetatable({}, { __tostring = function()\n"
              "  for _ = 1, 1e9 do end\n"
              "  return 'ran on'\n"
              "end }))");
    CHECK_EQUAL(lh_run(h->loop), LH_ERROR);
    CHECK_CONTAINS(lh_last_error(h->loop)->message, "__tostring failed");
    CHECK_EQUAL(lh_run(h->loop), LH_ERROR);
    CHECK_EQUAL(lh_last_error(h->loop)->kind, LH_WATCHDOG);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CLOSE(h);
}

static void log_and_call_script(void *user, const lh_error *error) {
    host *h = user;
    log_error(h, error);
    lua_getglobal(h->L, "spin");
    if (lua_pcall(h->L, 0, 0, 0) != LUA_OK) lua_pop(h->L, 1);
}

static void a_script_that_on_error_calls_is_stopped_and_no_other(void) {
    host *h = open_host((lh_config){.watchdog_ms = 5, .on_error = log_and_call_script});
    SCRIPT(h, SPIN);
    push_chunk(h, "spin()");
    lh_main(h->loop, h->L, 0);
    CHECK_LOG(h, "WATCHDOG");
    check_audit(h);
    CLOSE(h);
}

static void userdata_that_starts_with_the_loop_is_no_promise(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    for (size_t size = sizeof h->loop; size <= 64; size++) {
        memcpy(memset(lua_newuserdatauv(h->L, size, 0), 0, size), &h->loop, sizeof h->loop);
        lua_setglobal(h->L, "object");
        SCRIPT(h, "assert(not rawequal(Promise.resolve(object), object))");
    }
    CLOSE(h);
}

static int free_and_attach(lua_State *L) {
    host *h = upvalue_host(L);
    lh_free(h->loop);
    log_text(h, lh_attach(L, NULL) ? "attached" : "refused");
    return 0;
}

static void a_loop_is_not_replaced_under_its_own_step(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    define(h, "replace", free_and_attach);
    SCRIPT(h, "loophost = nil setImmediate(function() replace() collectgarbage() end)");
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "refused");
    SCRIPT(h, "setmetatable({}, { __gc = replace }) collectgarbage()");
    CHECK_LOG(h, "refused");
    CHECK(lh_attach(h->L, NULL));
    CLOSE(h);
}

static void a_promise_keeps_its_freed_loop(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "local promise\n"
              "promise, resolve = Promise.withResolvers()\n"
              "for name in pairs(getmetatable(promise)) do getmetatable(promise)[name] = nil end\n"
              "loophost, old = nil, setmetatable({}, { __mode = 'v' })");
    lua_getglobal(h->L, "old");
    runtime_push(h->L);
    lua_rawseti(h->L, -2, 1);
    lua_pop(h->L, 1);
    lh_free(h->loop);
    CHECK(lh_attach(h->L, NULL));
    SCRIPT(h, "collectgarbage() assert(old[1]) log(pcall(resolve))");
    CHECK_LOG(h, "false the event loop has been closed");
    SCRIPT(h, "resolve = nil collectgarbage() assert(not old[1])");
    CLOSE(h);
}

static void wipe(void *text) { *(char *)text = '?'; }

static int clear_hold(lua_State *L) {
    lh_clear(upvalue_host(L)->loop, lua_tointeger(L, 1));
    return 0;
}

static void pending_does_not_read_the_name_of_a_cleared_hold(void) {
    for (int count = 1; count < 6; count++) {
        host *h = open_on(LH_CLOCK_VIRTUAL);
        char what[] = "socket";
        define(h, "clear", clear_hold);
        lua_pushinteger(h->L, lh_hold(h->loop, what, (lh_callback){NULL, wipe, what}));
        lua_setglobal(h->L, "id");
        lua_pushinteger(h->L, count);
        lua_setglobal(h->L, "count");
        SCRIPT(h, AFTER "local id, clear = id, clear\n"
                        "after(count, function() clear(id) end)\n"
                        "local entry = loophost.pending()[1]\n"
                        "assert(not entry or entry.kind == 'socket')");
        CLOSE(h);
    }
}

static void a_job_is_not_lost_to_a_resume_from_a_finalizer(void) {
    for (int count = 1; count < 6; count++) {
        host *h = open_on(LH_CLOCK_VIRTUAL);
        lua_pushinteger(h->L, count);
        lua_setglobal(h->L, "count");
        SCRIPT(h, AFTER "local scope = loophost.scope()\n"
                        "nextTick(after, count, function() scope:resume() end)\n"
                        "scope:run(nextTick, log, 'ran')\n"
                        "scope:pause()");
        lh_run(h->loop);
        SCRIPT(h, "for _ = 1, 6 do collectgarbage() end");
        lh_run(h->loop);
        CHECK_LOG(h, "ran");
        check_audit(h);
        CLOSE(h);
    }
}

static void a_running_timer_is_not_run_again_inside_itself(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_open_kit(h->loop);
    SCRIPT(h, "local outer, id = loophost.scope()\n"
              "id = setTimeout(function()\n"
              "  if not id then return end\n"
              "  loophost.refresh(id)\n"
              "  id = nil\n"
              "  require('loophost.spec').async(function()\n"
              "    log((pcall(outer.run, outer, loophost.run)))\n"
              "  end)()\n"
              "end)");
    lh_run(h->loop);
    CHECK_LOG(h, "false");
    check_audit(h);
    CLOSE(h);
}

static void the_end_of_time_leaves_room_for_the_real_clock(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "for _ = 1, 40 do loophost.block(2 ^ 48 - 2) end\n"
              "loophost.run(function()\n"
              "  local start = loophost.now()\n"
              "  loophost.block(5)\n"
              "  log(start > 0 and loophost.now() >= start)\n"
              "end, { clock = 'real' })");
    CHECK_LOG(h, "true");
    CLOSE(h);
}

static int fill_stack(lua_State *L) {
    for (int slots = 1 << 20; slots > 0; slots /= 2)
        if (lua_checkstack(L, slots)) lua_settop(L, lua_gettop(L) + slots);
    return lua_gettop(L);
}

static void a_full_stack_fails_each_call_cleanly(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lua_State *L = h->L;
    lh_id promise = lh_promise(h->loop, L, "promise", NO_CALLBACK);
    SCRIPT(h, "setImmediate(log, 'goes on')");
    int top = fill_stack(L);
    CHECK(!lh_queue(h->loop, LH_TICK, note(h, "tick")));
    CHECK(!lh_dispatch(h->loop, L, 0, "event", 0));
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_BUSY);
    CHECK_LOG(h, "UNCAUGHT");
    CHECK(!lh_call(h->loop, L, 1, note(h, "done")));
    CHECK_EQUAL(lua_gettop(L), top - 2);
    fill_stack(L);
    CHECK(!lh_resolve(h->loop, L, promise, 1));
    lua_settop(L, 0);
    CHECK(lh_clear(h->loop, promise));
    while (lh_run(h->loop) == LH_BUSY) continue;
    CHECK_LOG(h, "UNCAUGHT | goes on");
    check_audit(h);
    CLOSE(h);
}

int main(void) {
    RUN(a_full_stack_fails_each_call_cleanly);
    RUN(refused_yields_do_not_hide_from_the_watchdog);
    RUN(short_async_functions_do_not_hide_from_the_watchdog);
    RUN(the_watchdog_covers_the_text_of_a_returned_error);
    RUN(a_script_that_on_error_calls_is_stopped_and_no_other);
    RUN(userdata_that_starts_with_the_loop_is_no_promise);
    RUN(a_loop_is_not_replaced_under_its_own_step);
    RUN(a_promise_keeps_its_freed_loop);
    RUN(pending_does_not_read_the_name_of_a_cleared_hold);
    RUN(a_job_is_not_lost_to_a_resume_from_a_finalizer);
    RUN(a_running_timer_is_not_run_again_inside_itself);
    RUN(the_end_of_time_leaves_room_for_the_real_clock);
    return report();
}
