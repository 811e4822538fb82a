// Freeing a loop runs no script and releases every callback's data.
#include "host.h"

// Leaves work of every kind pending. Any of it would show in the log.
static void fill(host *h) {
    SCRIPT(h,
           "nextTick(log, 'tick') setImmediate(log, 'immediate') setInterval(log, 1, 'timer')\n"
           "Promise.reject('unhandled')\n"
           "loophost.on('exit', log)\n"
           "scope, target, proxy = loophost.scope(), loophost.events(), loophost.observe({}, log)\n"
           "promise, resolve = Promise.withResolvers()\n"
           "wait = async(function()\n"
           "  local _ <close> = setmetatable({}, { __close = function() log('closed') end })\n"
           "  await(promise:finally(function() log('finally') end))\n"
           "end)\n"
           "scope:run(wait)");
    for (int queue = LH_TICK; queue <= LH_FRAME; queue++) lh_queue(h->loop, queue, note(h, "task"));
    lh_set_timeout(h->loop, 1, note(h, "timeout"));
    lh_set_interval(h->loop, 1, note(h, "interval"));
    lh_post(h->loop, note(h, "post"));
    lh_hold(h->loop, "socket", note(h, "hold"));
    lh_promise(h->loop, h->L, "texture", note(h, "promise"));
    lua_pop(h->L, 1);
    lua_getglobal(h->L, "wait");
    lh_call(h->loop, h->L, 0, note(h, "done"));
    CHECK_EQUAL(h->notes, 13);
}

static void free_drops_all_work(void) {
    host *h = open_on(LH_CLOCK_HOST);
    fill(h);
    lh_free(h->loop);
    CHECK_EQUAL(h->notes, 0);
    CHECK(lh_get(h->L) == NULL);
    lua_gc(h->L, LUA_GCCOLLECT);
    CLOSE(h);
}

static void closing_the_state_does_the_same(void) {
    host *h = open_on(LH_CLOCK_HOST);
    fill(h);
    CLOSE(h);
}

static int free_loop(lua_State *L) {
    host *h = upvalue_host(L);
    fill(h);
    lh_free(h->loop);
    return 0;
}

static void a_script_callback_can_free_the_loop(void) {
    const char *const sources[] = {
        "nextTick(free)",
        "setInterval(free, 1)",
        "requestAnimationFrame(free)",
        "Promise.resolve():andThen(free):andThen(log)",
        "async(function() await(1) free() end)():andThen(log)",
        "nextTick(function() loophost.scope():run(free) end)",
        "loophost.observe({}, free).x = 1",
        "loophost.on('beforeExit', free)",
        "loophost.on('unhandledRejection', free) Promise.reject() Promise.reject()",
    };
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        int faults = tally.faults;
        host *h = open_on(LH_CLOCK_VIRTUAL);
        define(h, "free", free_loop);
        SCRIPT(h, sources[i]);
        CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
        CHECK(lh_get(h->L) == NULL);
        CHECK_EQUAL(h->notes, 0);
        CLOSE(h);
        if (tally.faults > faults) printf("  in: %s\n", sources[i]);
    }
}

static void free_then_log(lua_State *L, void *data) {
    lh_free(lh_get(L));
    log_note(L, data);
}

static void a_c_callback_that_frees_the_loop_keeps_its_data_until_it_returns(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lh_callback callback = note(h, "freed");
    callback.run = free_then_log;
    lh_set_interval(h->loop, 1, callback);
    lh_set_timeout(h->loop, 1, note(h, "dropped"));
    CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
    CHECK_LOG(h, "freed");
    CHECK_EQUAL(h->notes, 0);
    CLOSE(h);
}

static void free_and_log(void *user, const lh_error *error) {
    lh_free(((host *)user)->loop);
    log_error(user, error);
}

static void the_error_callback_can_free_the_loop(void) {
    host *h = open_host((lh_config){.clock = LH_CLOCK_VIRTUAL, .on_error = free_and_log});
    SCRIPT(h, "nextTick(error, 'boom', 0) nextTick(error)");
    lh_run(h->loop);
    CHECK_LOG(h, "UNCAUGHT");
    CHECK_TEXT(h->error.message, "boom");
    CLOSE(h);
}

static void use_after_free_is_a_lua_error(void) {
    host *h = open_on(LH_CLOCK_HOST);
    fill(h);
    lh_free(h->loop);
    SCRIPT(h, "for _, use in ipairs({\n"
              "  'setTimeout(log)', 'setImmediate(log)', 'nextTick(log)', 'queueMicrotask(log)',\n"
              "  'requestAnimationFrame(log)', 'Promise.delay(1)', 'promise:andThen(log)',\n"
              "  'resolve()', 'wait()', 'loophost.now()', 'loophost.run()', 'loophost.pending()',\n"
              "  'loophost.scope()', 'scope:run(log)', 'proxy.x = 1',\n"
              "}) do\n"
              "  local ok, err = pcall(load(use))\n"
              "  if ok or not err:find('closed') then log(use, err) end\n"
              "end");
    CLOSE(h);
}

static void finalizers_can_use_the_loop_as_the_state_closes(void) {
    const char *source = "keep = { keep, setmetatable({}, { __gc = function()\n"
                         "  pcall(setTimeout, error) pcall(Promise.reject) pcall(loophost.scope)\n"
                         "  finalize()\n"
                         "end }) }";
    host h = {.L = luaL_newstate()};
    luaL_openlibs(h.L);
    define(&h, "log", log_from_lua);
    SCRIPT(&h, "function finalize() log('finalized') end");
    // Finalizers run in reverse order: one after the loop's own, and one before it.
    SCRIPT(&h, source);
    lh_attach(h.L, &(lh_config){.on_error = log_error, .user = &h});
    SCRIPT(&h, "loophost = require('loophost')");
    SCRIPT(&h, source);
    lua_close(h.L);
    CHECK_LOG(&h, "finalized | finalized");
}

static void a_state_can_have_a_new_loop_with_new_ids(void) {
    host *h = open_on(LH_CLOCK_HOST);
    lh_id old = lh_set_timeout(h->loop, 1, note(h, "old"));
    lh_free(h->loop);
    h->loop = lh_attach(h->L, &(lh_config){.clock = LH_CLOCK_VIRTUAL});
    if (CHECK(h->loop)) {
        CHECK(lh_set_timeout(h->loop, 1, note(h, "C")) != old);
        SCRIPT(h, "setTimeout(log, 1, 'Lua')");
        CHECK(!lh_clear(h->loop, old));
        CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
        CHECK_LOG(h, "C | Lua");
    }
    CLOSE(h);
}

int main(void) {
    RUN(free_drops_all_work);
    RUN(closing_the_state_does_the_same);
    RUN(a_script_callback_can_free_the_loop);
    RUN(a_c_callback_that_frees_the_loop_keeps_its_data_until_it_returns);
    RUN(the_error_callback_can_free_the_loop);
    RUN(use_after_free_is_a_lua_error);
    RUN(finalizers_can_use_the_loop_as_the_state_closes);
    RUN(a_state_can_have_a_new_loop_with_new_ids);
    return report();
}
