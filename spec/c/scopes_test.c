// Scopes from C, values that are lent, and shutting down.
#include "host.h"

typedef struct Mod {
    host *h;
    const char *source;
    lh_scope *scope;
    size_t bytes;
} Mod;

static void run_mod(lua_State *L, void *data) {
    Mod *mod = data;
    CHECK(lh_current_scope(mod->h->loop) == mod->scope);
    CHECK_EQUAL(luaL_loadstring(L, mod->source), LUA_OK);
    CHECK(lh_main(mod->h->loop, L, 0));
}

// The global of that name keeps its scope.
static void load_mod(Mod *mod, const char *name) {
    mod->scope = lh_push_scope(mod->h->loop, mod->h->L, name, mod);
    lua_setglobal(mod->h->L, name);
    CHECK(lh_enter(mod->h->loop, mod->scope, (lh_callback){.run = run_mod, .data = mod}));
}

static void a_host_pauses_and_cancels_a_mod(void) {
    host *h = open_on(LH_CLOCK_HOST);
    Mod mod = {.h = h,
               .source = "local _ <close> = loophost.defer(function() log('saved') end)\n"
                         "while true do log(await(Promise.delay(10, weather:name()))) end"};
    SCRIPT(h, "setInterval(log, 15, 'game')");
    load_mod(&mod, "weather");
    play(h, 10);
    CHECK_LOG(h, "weather");
    CHECK(lh_set_paused(h->loop, mod.scope, true));
    play(h, 20);
    CHECK_LOG(h, "game | game");
    CHECK(lh_set_paused(h->loop, mod.scope, false));
    play(h, 10);
    CHECK_LOG(h, "weather");
    CHECK(lh_cancel(h->loop, mod.scope));
    CHECK(!lh_enter(h->loop, mod.scope, note(h, "never")));
    play(h, 10);
    CHECK_LOG(h, "saved | game");
    CLOSE(h);
}

static int log_owner(lua_State *L) {
    const char *name = lh_scope_name(lh_current_scope(upvalue_host(L)->loop));
    log_text(upvalue_host(L), name ? name : "nobody");
    return 0;
}

static void inner_scopes_go_by_the_nearest_name(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    define(h, "owner", log_owner);
    Mod mod = {.h = h,
               .source = "loophost.scope():run(owner) loophost.scope({ name = 'own' }):run(owner)\n"
                         "loophost.unscoped(owner) loophost.group(setTimeout, owner)\n"
                         "local _ <close> = loophost.defer(owner)"};
    load_mod(&mod, "mod");
    lh_run(h->loop);
    CHECK_LOG(h, "mod | own | nobody | mod | mod");
    CHECK(!lh_current_scope(h->loop) && !lh_scope_data(NULL));
    CLOSE(h);
}

static void a_host_takes_a_scripts_scope(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "scope = loophost.scope()");
    lua_getglobal(h->L, "scope");
    lua_getglobal(h->L, "loophost");
    lh_scope *scope = lh_to_scope(h->loop, h->L, 1);
    CHECK(scope && !lh_to_scope(h->loop, h->L, 2));
    lua_settop(h->L, 0);
    lua_gc(h->L, LUA_GCCOLLECT);
    CHECK(lh_set_paused(h->loop, scope, true));
    SCRIPT(h, "log(scope:status())");
    CHECK(!lh_cancel(h->loop, NULL));
    CHECK_LOG(h, "paused");
    CLOSE(h);
}

static void turn_off(void *user, const lh_error *error) {
    host *h = user;
    const Mod *mod = lh_scope_data(error->scope);
    log_text(h, mod ? lh_scope_name(error->scope) : "game");
    if (mod) CHECK(lh_cancel(h->loop, mod->scope));
}

static void an_error_tells_whose_it_is(void) {
    static const char *const faults[] = {
        "error('x')",
        "await(Promise.delay(1)) error('x')",
        "setInterval(error, 1, 'x')",
        "Promise.reject('x')",
        "loophost.scope():run(nextTick, error, 'x')",
        "loophost.group(error, 'x')",
        "target:addEventListener('hit', error)",
        "setImmediate(function() local _ <close> = loophost.defer(error) end)",
        "setInterval(function() while true do end end, 1)",
        "while true do await(nil) end",
    };
    for (size_t i = 0; i < 2 * sizeof faults / sizeof *faults; i++) {
        bool has_callback = i % 2;
        host *h = open_host((lh_config){.clock = LH_CLOCK_HOST,
                                        .watchdog_ms = strstr(faults[i / 2], "while") ? 20 : 0,
                                        .on_error = has_callback ? turn_off : NULL});
        SCRIPT(h, "target = loophost.events() setTimeout(target.dispatchEvent, 2, target, 'hit')");
        Mod mod = {.h = h, .source = faults[i / 2]};
        load_mod(&mod, "mod");
        lh_advance(h->loop, 10);
        for (lh_status status; (status = lh_step(h->loop, NULL)) != LH_IDLE;)
            if (status == LH_ERROR) turn_off(h, lh_last_error(h->loop));
        check(HERE, !strcmp(h->log, "mod"), "'%s' after: %s", h->log, faults[i / 2]);
        h->log[0] = '\0';
        CLOSE(h);
    }
}

typedef struct Meter {
    lua_Alloc inner;
    void *inner_data;
    lh_loop *loop;
} Meter;

static void *count_by_mod(void *data, void *block, size_t old_size, size_t size) {
    Meter *meter = data;
    Mod *mod = lh_scope_data(lh_current_scope(meter->loop));
    if (mod && !block) mod->bytes += size;
    return meter->inner(meter->inner_data, block, old_size, size);
}

static void an_allocator_counts_by_mod(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    Meter meter = {.loop = h->loop};
    meter.inner = lua_getallocf(h->L, &meter.inner_data);
    lua_setallocf(h->L, count_by_mod, &meter);
    Mod greedy = {.h = h,
                  .source = "for _ = 1, 10 do await(loophost.group(function()\n"
                            "await(Promise.delay(1)) return ('x'):rep(100000) end)) end"};
    Mod modest = {.h = h, .source = "for _ = 1, 10 do await(Promise.delay(1)) end"};
    load_mod(&greedy, "greedy");
    load_mod(&modest, "modest");
    lh_run(h->loop);
    CHECK(greedy.bytes > 1000000 && modest.bytes > 0 && modest.bytes < 100000);
    lua_setallocf(h->L, meter.inner, meter.inner_data);
    CLOSE(h);
}

// ---- Lending ----

static void log_given_back(lua_State *L, void *note) {
    log_note(L, note);
    log_stack(((note_data *)note)->h, L);
}

// Returns a promise of its arguments.
static int lend_arguments(lua_State *L) {
    host *h = upvalue_host(L);
    int count = lua_gettop(L);
    lh_id id = lh_promise(h->loop, L, "line", NO_CALLBACK);
    lua_insert(L, 1);
    lh_callback give_back = note(h, "back");
    give_back.run = log_given_back;
    CHECK(lh_lend(h->loop, L, id, count, give_back));
    return 1;
}

static void what_is_lent_arrives_or_goes_back(void) {
    static const char *const cases[][2] = {
        {"lend('a', 'b'):andThen(log)", "a b"},
        {"lend('a', 'b'):andThen(log) scope:cancel()", "back | a b"},
        {"lend('a') lend('b') scope:cancel()", "back | b | back | a"},
        {"log(await(lend('a'))) scope:cancel()", "a"},
        {"local p = lend('a'):timeout(5) await(Promise.delay(1)) scope:cancel()\n"
         "loophost.unscoped(p.andThen, p, log)",
         "a"},
        {"loophost.unscoped(lend, 'a') scope:cancel()", ""},
        {"lend('never seen')", ""},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        host *h = open_on(LH_CLOCK_VIRTUAL);
        define(h, "lend", lend_arguments);
        Mod mod = {.h = h, .source = cases[i][0]};
        load_mod(&mod, "scope");
        lh_run(h->loop);
        CHECK_LOG(h, cases[i][1]);
        lua_pushinteger(h->L, 1);
        CHECK(!lh_lend(h->loop, h->L, 12345, 1, note(h, "spent")));
        CLOSE(h);
    }
}

// ---- Shutting down ----

#define SLOW                                                                                       \
    "function slow(name) return loophost.defer(function()\n"                                       \
    "  await(Promise.delay(1)) log(name) end) end\n"                                               \
    "wait = async(function(name) local _ <close> = slow(name) await(Promise.delay(1e6)) end)\n"

static void shutdown_runs_clean_up_side_by_side(void) {
    for (lh_clock clock = LH_CLOCK_REAL; clock <= LH_CLOCK_HOST; clock++) {
        host *h = open_on(clock);
        push_chunk(h, SLOW "local _ <close> = slow('main')\n"
                           "local _ <close> = setmetatable({}, { __close = function()\n"
                           "  log('plain') end })\n"
                           "setInterval(log, 1, 'never') nextTick(log, 'never')\n"
                           "loophost.on('exit', function() log('exit') end)\n"
                           "wait('task') loophost.group(wait, 'group')\n"
                           "local scope = loophost.scope() scope:run(wait, 'paused')\n"
                           "loophost.scope():run(function() setInterval(print, 1)\n"
                           "  loophost.on('exit', function() log('scoped exit') end) end)\n"
                           "scope:setSpeed(0) scope:pause() await(wait('callee'))");
        lh_main(h->loop, h->L, 0);
        CHECK(lh_shutdown(h->loop, 60000));
        CHECK_EQUAL(lh_finish(h->loop, 0), 0);
        // On a real clock, the scope that has a clock of its own may be a little ahead or behind.
        char *paused = strstr(h->log, "paused | ");
        CHECK(paused);
        if (paused && clock != LH_CLOCK_VIRTUAL) {
            const char *rest = paused + strlen("paused | ");
            memmove(paused, rest, strlen(rest) + 1);
            CHECK_LOG(h, "callee | plain | group | task | main | exit | scoped exit");
        } else {
            CHECK_LOG(h, "callee | plain | paused | group | task | main | exit | scoped exit");
        }
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
        CLOSE(h);
    }
}

static void hold_socket(lua_State *L, void *data) {
    (void)L;
    host *h = data;
    lh_hold(h->loop, "socket", note(h, "socket closed"));
}

static void a_scopes_holds_close_last(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    Mod mod = {.h = h, .source = SLOW "wait('goodbye sent')"};
    load_mod(&mod, "mod");
    lh_enter(h->loop, mod.scope, with_host(h, hold_socket));
    lh_cancel(h->loop, mod.scope);
    CHECK_LOG(h, "");
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK_LOG(h, "goodbye sent | socket closed");
    CLOSE(h);
}

static void shutdown_gives_up(void) {
    static const char *const endless[] = {
        "await(Promise.delay(math.huge))", "await(Promise.new(function() end))",
        "while true do await(nil) end", "while true do await(Promise.delay(1)) end"};
    for (size_t i = 0; i < sizeof endless / sizeof *endless; i++) {
        host *h = open_on(LH_CLOCK_HOST);
        push_chunk(h, "local _ <close> = loophost.defer(...) await(Promise.delay(1e6))");
        push_chunk(h, endless[i]);
        lh_main(h->loop, h->L, 1);
        CHECK(!lh_shutdown(h->loop, 5));
        CHECK_LOG(h, "UNCAUGHT");
        CHECK_CONTAINS(h->error.message, "the clean-up at script:1");
        CLOSE(h);
    }
}

static void shutdown_reports_errors_and_goes_on(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, SLOW "wait('older') async(function()\n"
                   "local _ <close> = loophost.defer(function() error('boom') end)\n"
                   "await(Promise.delay(5)) end)() async(await)(Promise.reject('earlier'))");
    CHECK(lh_shutdown(h->loop, 60000));
    lh_finish(h->loop, 0);
    CHECK_LOG(h, "UNCAUGHT | UNHANDLED | older");
    CLOSE(h);
}

static void clean_up_gets_the_permit_that_the_dead_waited_for(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(h, "local lock = loophost.semaphore(1)\n"
              "local function hold() local _ <close> = await(lock:acquire():timeout(1e6))\n"
              "  log('held') await(Promise.delay(100)) end\n"
              "async(function() local _ <close> = loophost.defer(hold)\n"
              "  await(Promise.delay(1e6)) end)()\n"
              "async(hold)() async(hold)()");
    lh_step(h->loop, &(lh_budget){.jobs = 2});
    CHECK_LOG(h, "held");
    CHECK(lh_shutdown(h->loop, 60000));
    CHECK_LOG(h, "held");
    CLOSE(h);
}

static void clean_up_gets_a_permit_at_any_moment(void) {
    for (int jobs = 1; jobs < 12; jobs++) {
        host *h = open_on(LH_CLOCK_VIRTUAL);
        SCRIPT(h, "local lock = loophost.semaphore(1)\n"
                  "local function save() local _ <close> = await(lock:acquire()) log('saved') end\n"
                  "local work = async(function() local _ <close> = loophost.defer(save)\n"
                  "  while true do local _ <close> = await(lock:acquire()) await(nil) end end)\n"
                  "work() work()");
        lh_step(h->loop, &(lh_budget){.jobs = jobs});
        CHECK(lh_shutdown(h->loop, 60000));
        CHECK_LOG(h, "saved | saved");
        CLOSE(h);
    }
}

static int interrupt(lua_State *L) {
    lh_interrupt(*(lh_loop **)lua_touserdata(L, 1));
    return 0;
}

static void an_interrupt_keeps_the_order_of_clean_up(void) {
    for (int shuts_down = 0; shuts_down < 2; shuts_down++) {
        host *h = open_on(LH_CLOCK_VIRTUAL);
        define(h, "interrupt", interrupt);
        lua_pushlightuserdata(h->L, (void *)&h->loop);
        lua_setglobal(h->L, "loop");
        SCRIPT(h, SLOW "local function plain(name)\n"
                       "  return setmetatable({}, { __close = function() log(name) end }) end\n"
                       "local callee = async(function()\n"
                       "  local _ <close> = plain('file') local _ <close> = slow('saved')\n"
                       "  pcall(function() local _ <close> = slow('first')\n"
                       "    interrupt(loop) while true do end end)\n"
                       "  log('swallowed') end)\n"
                       "setImmediate(async(function()\n"
                       "  local _ <close> = plain('caller') pcall(callee) log('went on') end))");
        lh_step(h->loop, NULL);
        CHECK_LOG(h, "INTERRUPTED");
        CHECK(shuts_down ? lh_shutdown(h->loop, 60000) : lh_run(h->loop) == LH_IDLE);
        lh_finish(h->loop, 0);
        CHECK_LOG(h, "first | saved | file | caller");
        CLOSE(h);
    }
}

static void a_grace_time_that_has_run_out_leaves_nothing_to_wait_for(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    SCRIPT(
        h,
        "async(function()\n"
        "  local _ <close> = setmetatable({}, { __close = function() log('closed') end })\n"
        "  local _ <close> = loophost.defer(function() await(Promise.delay(10)) log('never') end)\n"
        "  await(Promise.delay(1e6)) end)()");
    CHECK(!lh_shutdown(h->loop, 0));
    int ended = 0;
    int kilobytes = lua_gc(h->L, LUA_GCCOUNT);
    for (int i = 0; i < 5000; i++) ended += lh_shutdown(h->loop, 0);
    lua_gc(h->L, LUA_GCCOLLECT);
    CHECK(lua_gc(h->L, LUA_GCCOUNT) - kilobytes < 500);
    CHECK_EQUAL(ended, 5000);
    lh_finish(h->loop, 0);
    CHECK_LOG(h, "closed | UNCAUGHT");
    CLOSE(h);
}

static void the_loop_can_start_again(void) {
    host *h = open_on(LH_CLOCK_HOST);
    for (int round = 0; round < 3; round++) {
        SCRIPT(h, SLOW "wait('cleaned') setInterval(log, 10, 'tick')\n"
                       "local slow = loophost.scope() slow:setSpeed(0.5)\n"
                       "slow:run(setInterval, log, 4, 'slow')\n"
                       "slow:run(loophost.group, wait, 'grouped')\n"
                       "async(function() while true do await(loophost.nextFrame()) log('frame')\n"
                       "end end)() loophost.observe({}, function() log('seen') end).x = 1");
        play(h, 10);
        CHECK(lh_shutdown(h->loop, 60000));
        CHECK_LOG(h, "seen | slow | tick | frame | grouped | cleaned");
    }
    CLOSE(h);
}

// ---- The host's threads and stack ----

static int keep_thread(lua_State *L) {
    *(lua_State **)lua_touserdata(L, lua_upvalueindex(1)) = L;
    return 0;
}

static void a_host_may_keep_the_main_scripts_thread(void) {
    host *h = open_on(LH_CLOCK_VIRTUAL);
    lua_State *kept = NULL;
    push_chunk(h, "(...)() await(Promise.delay(1))");
    lua_pushlightuserdata(h->L, (void *)&kept);
    lua_pushcclosure(h->L, keep_thread, 1);
    lh_main(h->loop, h->L, 1);
    lh_run(h->loop);
    SCRIPT(h, "for _ = 1, 500 do async(await)(Promise.delay(1)) end collectgarbage()");
    CHECK(lua_status(kept) == LUA_OK && lua_gettop(kept) == 0);
    CHECK_EQUAL(luaL_dostring(kept, "setTimeout(log, 5, 'from the kept thread')"), LUA_OK);
    lh_run(h->loop);
    CHECK_LOG(h, "from the kept thread");
    CLOSE(h);
}

static double nesting_with(size_t stack_bytes) {
    host *h = open_host((lh_config){.stack_bytes = stack_bytes, .on_error = log_error});
    SCRIPT(h, "depth = 0 local nest nest = async(function() depth = depth + 1 await(nest()) end)\n"
              "nest():catch(function(e) log(e:match('nest too deeply')) end)");
    lh_run(h->loop);
    CHECK_LOG(h, "nest too deeply");
    double depth = global_number(h, "depth");
    CLOSE(h);
    return depth;
}

static void stack_bytes_limits_nesting(void) {
    double shallow = nesting_with(16 << 10);
    CHECK(shallow > 1 && 2 * shallow < nesting_with(0));
}

int main(void) {
    RUN(a_host_pauses_and_cancels_a_mod);
    RUN(inner_scopes_go_by_the_nearest_name);
    RUN(a_host_takes_a_scripts_scope);
    RUN(an_error_tells_whose_it_is);
    RUN(an_allocator_counts_by_mod);
    RUN(what_is_lent_arrives_or_goes_back);
    RUN(shutdown_runs_clean_up_side_by_side);
    RUN(a_scopes_holds_close_last);
    RUN(shutdown_gives_up);
    RUN(shutdown_reports_errors_and_goes_on);
    RUN(clean_up_gets_the_permit_that_the_dead_waited_for);
    RUN(clean_up_gets_a_permit_at_any_moment);
    RUN(an_interrupt_keeps_the_order_of_clean_up);
    RUN(a_grace_time_that_has_run_out_leaves_nothing_to_wait_for);
    RUN(the_loop_can_start_again);
    RUN(a_host_may_keep_the_main_scripts_thread);
    RUN(stack_bytes_limits_nesting);
    return report();
}
