// A game whose scripts ask for more than their budget, or never let the loop go on.
#include "host.h"

#define FRAME_MS (1000.0 / 60)

static void play_within(host *h, lh_budget budget) {
    lh_advance(h->loop, FRAME_MS);
    lh_frame(h->loop);
    lh_step(h->loop, &budget);
}

// ---- Frames ----

#define CAMERA                                                                                     \
    "frames, longest, last = 0, 0, 0\n"                                                            \
    "local function camera(time, dt)\n"                                                            \
    "  assert(time >= last and loophost.now() - time < 1)\n"                                       \
    "  frames, longest, last = frames + 1, math.max(longest, dt), time\n"                          \
    "  requestAnimationFrame(camera)\n"                                                            \
    "end requestAnimationFrame(camera)\n"

static void overload_is_slow_motion(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, CAMERA "for _ = 1, 200 do setInterval(type, 16, 1) end");
    for (int frame = 0; frame < 300; frame++) play_within(h, (lh_budget){.jobs = 100});
    CHECK(global_number(h, "frames") > 135 && global_number(h, "frames") < 150);
    CHECK(lh_lag(h->loop) > 2500 && lh_lag(h->loop) < 2750);
    lh_step(h->loop, NULL);
    CHECK_EQUAL(global_number(h, "frames"), 300);
    CHECK(global_number(h, "longest") < FRAME_MS + 0.01 && lh_lag(h->loop) < 1);
    CLOSE(h);
}

static void a_jump_ends_the_lag(void) {
    host *h = open_on(LH_CLOCK_HOST);
    SCRIPT(h, CAMERA);
    for (int frame = 0; frame < 60; frame++) {
        lh_advance(h->loop, FRAME_MS);
        lh_frame(h->loop);
    }
    CHECK(lh_lag(h->loop) > 999);
    lh_jump(h->loop, 0);
    CHECK(lh_lag(h->loop) < 1);
    lh_step(h->loop, NULL);
    CHECK_EQUAL(global_number(h, "frames"), 1);
    CLOSE(h);
}

// Wherever a pause and a resume fall, an entity wakes once in a frame at most, with its time.
static void no_entity_wakes_twice_in_a_frame(void) {
    for (lh_profile profile = 0; lh_profile_name(profile); profile++) {
        host *h = open_host(
            (lh_config){.profile = profile, .clock = LH_CLOCK_HOST, .on_error = log_error});
        SCRIPT(h, "math.randomseed(1) wakes = 0\n"
                  "local outer = loophost.scope()\n"
                  "local scopes = { outer, outer:run(loophost.scope) }\n"
                  "function meddle()\n"
                  "  local scope = scopes[math.random(2)]\n"
                  "  scope[math.random(3) == 1 and 'pause' or 'resume'](scope)\n"
                  "end\n"
                  "local function entity(wait)\n"
                  "  local last = -1\n"
                  "  while true do\n"
                  "    local time, dt = await(wait())\n"
                  "    assert(time > last, 'twice') assert(loophost.now() - time < 1, 'stale')\n"
                  "    assert(dt < 17, 'long') last, wakes = time, wakes + 1\n"
                  "  end\n"
                  "end\n"
                  "local function disturb()\n"
                  "  while true do\n"
                  "    await(loophost.nextFrame()) meddle() queueMicrotask(meddle)\n"
                  "    requestAnimationFrame(meddle) setTimeout(meddle, 5)\n"
                  "  end\n"
                  "end\n"
                  "async(disturb)()\n"
                  "for _, scope in ipairs(scopes) do\n"
                  "  scope:run(async(entity), loophost.nextFrame)\n"
                  "  scope:run(async(entity), function()\n"
                  "    return loophost.nextFrame():timeout(1e6) end)\n"
                  "  scope:run(async(entity), async(loophost.nextFrame))\n"
                  "end async(disturb)()");
        for (int frame = 0; frame < 500; frame++) play(h, FRAME_MS);
        CHECK(global_number(h, "wakes") > 500);
        CHECK_TEXT(h->error.message, "");
        CLOSE(h);
    }
}

// Timers in scopes of odd speeds change those speeds, and pause each other.
static void replay(host *h, double frame_ms, int64_t jobs) {
    SCRIPT(h, "math.randomseed(7) sum, count = 0, 0\n"
              "local scopes = {}\n"
              "local function beat(n)\n"
              "  local other = scopes[math.random(2, 6)]\n"
              "  sum = (sum * 31 + n + scopes[n]:now() * 1000 // 1 + loophost.now()) % 1e9\n"
              "  count = count + 1\n"
              "  local choice = math.random(8)\n"
              "  if choice == 1 then other:setSpeed(math.random() * 2 + 0.1) end\n"
              "  if choice == 2 then other:pause() end\n"
              "  if choice > 5 then other:resume() end\n"
              "end\n"
              "for n = 1, 6 do\n"
              "  scopes[n] = n > 2 and scopes[n // 2]:run(loophost.scope) or loophost.scope()\n"
              "  scopes[n]:run(setInterval, beat, 2 + n, n)\n"
              "  scopes[n]:run(async(function() while true do\n"
              "    await(Promise.delay(math.random(9))) beat(n) end end))\n"
              "end\n"
              "requestAnimationFrame(function() end)\n"
              "setTimeout(function() log(sum, count > 1000) scopes[1]:pause() end, 2000)");
    while (!*h->log) {
        lh_advance(h->loop, frame_ms);
        lh_frame(h->loop);
        lh_step(h->loop, &(lh_budget){.jobs = jobs});
    }
}

static void replays_are_exact_at_every_frame_rate(void) {
    static const double frames_ms[] = {0.25, 1, 1000.0 / 144, FRAME_MS, 33.3, 250, 5000};
    for (lh_profile profile = 0; lh_profile_name(profile); profile++) {
        lh_config config = {.profile = profile, .clock = LH_CLOCK_HOST, .on_error = log_error};
        host *first = open_host(config);
        replay(first, 10, 0);
        CHECK_CONTAINS(first->log, "true");
        for (size_t i = 0; i < 2 * sizeof frames_ms / sizeof *frames_ms; i++) {
            host *h = open_host(config);
            replay(h, frames_ms[i / 2], i % 2 ? 7 : 0);
            CHECK_LOG(h, first->log);
            CLOSE(h);
        }
        first->log[0] = '\0';
        CLOSE(first);
    }
}

// Plays 100 ms in slices of 2.5, with events and frames at fixed times, and steps every `slices`.
static void replay_input(host *h, int slices, int64_t jobs) {
    lh_push_events(h->loop, h->L);
    lua_pushvalue(h->L, 1);
    lua_setglobal(h->L, "input");
    SCRIPT(
        h,
        "local function show(name) log(name, loophost.now()) end\n"
        "local function draw() show('frame') requestAnimationFrame(draw) end\n"
        "requestAnimationFrame(draw) setTimeout(show, 0, 'first') setInterval(show, 10, 'beat')\n"
        "input:addEventListener('key', function()\n"
        "  show('key') setImmediate(show, 'soon') setTimeout(show, 4, 'later') end)");
    for (int slice = 0; slice <= 40; slice++) {
        if (slice) lh_advance(h->loop, 2.5);
        if (slice % 3 == 0) lh_dispatch(h->loop, h->L, 1, "key", 0);
        if (slice % 8 == 4) lh_frame(h->loop);
        if (slice % slices == 40 % slices) lh_step(h->loop, &(lh_budget){.jobs = jobs});
    }
    while (lh_step(h->loop, NULL) == LH_BUSY) continue;
    lua_pop(h->L, 1);
}

static void events_keep_their_place_on_the_hosts_clock(void) {
    static const int slices[] = {1, 2, 3, 7, 41};
    for (lh_profile profile = 0; lh_profile_name(profile); profile++) {
        lh_config config = {.profile = profile, .clock = LH_CLOCK_HOST, .on_error = log_error};
        host *first = open_host(config);
        replay_input(first, 1, 0);
        CHECK_CONTAINS(first->log, "beat 30 | key 30 | ");
        for (size_t i = 0; i < 2 * sizeof slices / sizeof *slices; i++) {
            host *h = open_host(config);
            replay_input(h, slices[i / 2], i % 2);
            CHECK_LOG(h, first->log);
            CLOSE(h);
        }
        first->log[0] = '\0';
        CLOSE(first);
    }
}

// ---- Checkpoints that never drain ----

static host *open_guarded(lh_profile profile, double ms) {
    return open_host((lh_config){
        .profile = profile, .clock = LH_CLOCK_HOST, .watchdog_ms = ms, .on_error = log_error});
}

static const char *const runaways[] = {
    "while true do await(nil) end",
    "while true do await(Promise.resolve()) end",
    "while true do pcall(await, nil) end",
    "while true do await(async(function() await(nil) end)()) end",
    "while true do pcall(await, async(function() while true do await(nil) end end)()) end",
    "local function again() nextTick(again) end again()",
    "local function again() queueMicrotask(again) end again()",
    "local function again() queueMicrotask(function() nextTick(again) end) end again()",
    "local function again() Promise.resolve():andThen(again) end again()",
    "local function again() Promise.resolve():andThen(again, again) end again()",
    "local function again() return Promise.resolve():finally(again) end again()",
    "local function again() for _ = 1, 20 do nextTick(type, 1) end nextTick(again) end again()",
    "for _ = 1, 3 do async(function() while true do await(nil) end end)() end",
    "local t t = loophost.observe({}, function() t.x = {} end) t.x = 1",
    ("local c = loophost.channel() async(function() for _ in c:values() do end end)()\n"
     "while true do await(c:send(1)) end"),
    "while true do await(loophost.group(await)) end",
    ("local function start() loophost.scope({ onError = start }):run(async(function()\n"
     "  while true do await(nil) end end)) end start()"),
};

static void check_runaway(const char *source, lh_profile profile, lh_budget budget, bool in_scope) {
    int faults = tally.faults;
    host *h = open_guarded(profile, 5);
    push_chunk(h, source);
    lua_setglobal(h->L, "runaway");
    SCRIPT(h, in_scope ? "loophost.scope():run(setTimeout, async(runaway), 1)"
                       : "setTimeout(async(runaway), 1)");
    SCRIPT(h, "setTimeout(log, 5, 'goes on')");
    for (double end = real_ms() + 30000; !strstr(h->log, "goes on") && real_ms() < end;)
        play_within(h, budget);
    CHECK_CONTAINS(h->log, "WATCHDOG");
    CHECK_CONTAINS(h->log, "goes on");
    h->log[0] = '\0';
    CLOSE(h);
    if (tally.faults > faults) printf("  under %s: %s\n", lh_profile_name(profile), source);
}

static void the_watchdog_ends_a_checkpoint_that_never_drains(void) {
    static const lh_budget budgets[] = {{0, 0}, {0, 1}, {0, 500}, {0.2, 0}};
    for (size_t i = 0; i < sizeof runaways / sizeof *runaways; i++)
        for (size_t b = 0; b < sizeof budgets / sizeof *budgets; b++)
            check_runaway(runaways[i], (i + b) % 3, budgets[b], b % 2);
}

static void it_names_the_line_and_spares_the_others(void) {
    host *h = open_guarded(LH_PROFILE_NODE, 100);
    SCRIPT(h, "local mod = loophost.scope({ onError = function() log('told') end })\n"
              "mod:run(async(function() while true do await(nil) end end))\n"
              "async(function() for _ = 1, 100 do await(nil) end log('innocent') end)()");
    while (lh_step(h->loop, &(lh_budget){.jobs = 300}) != LH_IDLE) continue;
    CHECK_LOG(h, "innocent | WATCHDOG | told");
    CHECK_CONTAINS(h->error.message, "queueing each other");
    CHECK_CONTAINS(h->error.traceback, "script:2:");
    CLOSE(h);
}

static void a_flood_is_one_error_and_spares_other_scopes(void) {
    static const char *const floods[] = {
        "local f f = async(function() await(nil) f() f() end) f()",
        "local f f = async(function() await(nil) await(Promise.all({ f(), f() })) end) f()",
        "local f f = async(function() await(nil) f():andThen(log) f():andThen(log) end) f()",
        "local function f() Promise.resolve():andThen(f) Promise.resolve():andThen(f) end f()",
        "local function f() for _ = 1, 10 do queueMicrotask(f) end end f()",
        "for _ = 1, 300 do async(function() while true do await(nil) end end)() end",
        "loophost.group(function() while true do await(nil) end end)",
        ("local scope = loophost.scope() scope:run(async(function()\n"
         "  local _ <close> = loophost.defer(function() while true do await(nil) end end)\n"
         "  await(Promise.delay(1e6)) end)) scope:cancel()"),
    };
    for (size_t i = 0; i < 2 * sizeof floods / sizeof *floods; i++) {
        host *h = open_guarded(i % 3, 20);
        push_chunk(h, floods[i / 2]);
        lua_setglobal(h->L, "flood");
        SCRIPT(h, i % 2 ? "loophost.scope():run(flood)" : "flood()");
        SCRIPT(h, "other, asked, served = loophost.scope(), 0, 0");
        do
            SCRIPT(
                h,
                "asked = asked + 1 other:run(queueMicrotask, function() served = served + 1 end)");
        while (lh_step(h->loop, &(lh_budget){.jobs = 2000}) == LH_BUSY);
        CHECK_LOG(h, "WATCHDOG");
        CHECK_EQUAL(global_number(h, "served"), global_number(h, "asked"));
        CLOSE(h);
    }
}

static void a_burst_is_no_runaway(void) {
    static const char *const bursts[] = {
        "for _ = 1, 50000 do queueMicrotask(count) end",
        ("for _ = 1, 10000 do\n"
         "  queueMicrotask(function() queueMicrotask(count) queueMicrotask(count) end) end"),
        "local step = async(function() await(nil) await(nil) await(nil) count() end)\n"
        "for _ = 1, 10000 do step() end",
        "for _ = 1, 2000 do\n"
        "  setImmediate(async(function() for _ = 1, 10 do await(nil) end count() end)) end",
    };
    for (size_t i = 0; i < sizeof bursts / sizeof *bursts; i++) {
        host *h = open_guarded(LH_PROFILE_NODE, 0.5);
        SCRIPT(h, "counted = 0 function count() counted = counted + 1 end");
        SCRIPT(h, bursts[i]);
        for (int frame = 0; frame < 100; frame++) play_within(h, (lh_budget){.jobs = 1000});
        CHECK(global_number(h, "counted") >= 2000);
        CHECK_EQUAL(lh_step(h->loop, NULL), LH_IDLE);
        CLOSE(h);
    }
}

static void the_time_between_steps_does_not_count(void) {
    host *h = open_host((lh_config){.watchdog_ms = 1000, .on_error = log_error});
    SCRIPT(h, "async(function() for _ = 1, 3000 do await(nil) end log('done') end)()");
    lh_step(h->loop, &(lh_budget){.jobs = 2000});
    sleep_ms(1050);
    lh_step(h->loop, NULL);
    CHECK_LOG(h, "done");
    CLOSE(h);
}

static void an_interval_is_cleared_after_three_strikes_in_a_row(void) {
    static const char *const starts[] = {
        "setInterval(spin, 1)",
        "setInterval(async(spin), 1)",
        "setInterval(async(function() await(nil) spin() end), 1)",
        "local scope = loophost.scope() scope:setSpeed(2) scope:run(setInterval, spin, 2)",
    };
    for (size_t i = 0; i < 2 * sizeof starts / sizeof *starts; i++) {
        host *h = open_guarded(i % 2 ? LH_PROFILE_BROWSER : LH_PROFILE_NODE, 2);
        SCRIPT(h, "runs = 0 function spin() runs = runs + 1 while runs ~= 3 do end end");
        SCRIPT(h, starts[i / 2]);
        CHECK_EQUAL(play(h, 100), LH_IDLE);
        CHECK_EQUAL(global_number(h, "runs"), 6);
        CHECK_LOG(h, "WATCHDOG | WATCHDOG | WATCHDOG | WATCHDOG | WATCHDOG");
        CHECK_CONTAINS(h->error.message, "has cleared its interval");
        CLOSE(h);
    }
}

static void so_is_one_that_starts_runaways(void) {
    host *h = open_guarded(LH_PROFILE_NODE, 2);
    SCRIPT(h, "runs = 0 setInterval(async(function()\n"
              "runs = runs + 1 while true do await(nil) end end), 1)");
    lh_advance(h->loop, 20);
    while (lh_step(h->loop, NULL) == LH_BUSY) continue;
    CHECK_EQUAL(global_number(h, "runs"), 3);
    CHECK_LOG(h, "WATCHDOG | WATCHDOG | WATCHDOG");
    CLOSE(h);
}

static void but_not_for_the_fault_of_another_scope(void) {
    host *h = open_guarded(LH_PROFILE_NODE, 2);
    SCRIPT(h, "local game = loophost.events() ticks = 0\n"
              "loophost.scope():run(game.addEventListener, game, 'tick', function()\n"
              "  while ticks < 5 do end end)\n"
              "setInterval(function() ticks = ticks + 1 game:dispatchEvent('tick') end, 1)");
    play(h, 10);
    CHECK_EQUAL(global_number(h, "ticks"), 10);
    CHECK_LOG(h, "WATCHDOG | WATCHDOG | WATCHDOG | WATCHDOG");
    CLOSE(h);
}

static void what_was_stopped_still_cleans_up(void) {
    static const char *const hangs[] = {"while true do end", "while true do await(nil) end"};
    for (size_t i = 0; i < sizeof hangs / sizeof *hangs; i++) {
        host *h = open_guarded(LH_PROFILE_NODE, 20);
        push_chunk(h, "local hang, lock = ..., loophost.semaphore(1)\n"
                      "log(pcall(await, loophost.group(function()\n"
                      "  local _ <close> = await(lock:acquire())\n"
                      "  local _ <close> = loophost.defer(function()\n"
                      "    log(await(Promise.delay(1, 'cleaned'))) end)\n"
                      "  setInterval(log, 5, 'never') hang()\n"
                      "end)), await(lock:acquire()) and 'free')");
        push_chunk(h, hangs[i]);
        lh_main(h->loop, h->L, 1);
        for (int frame = 0; frame < 1000 && play(h, FRAME_MS) != LH_IDLE;) frame++;
        CHECK_LOG(h, "WATCHDOG | cleaned | false free");
        CLOSE(h);
    }
}

// ---- A mod that is out of memory ----

static struct {
    lua_Alloc allocate;
    lh_loop *loop;
    long allowed; // allocations that the mod may still make
    int errors;
} quota;

static void *allocate_by_quota(void *user, void *block, size_t old_size, size_t size) {
    bool grows = size > (block ? old_size : 0);
    if (grows && lh_scope_data(lh_current_scope(quota.loop)) && quota.allowed-- <= 0) return NULL;
    return quota.allocate(user, block, old_size, size);
}

static void turn_off(void *user, const lh_error *error) {
    (void)user;
    quota.errors++;
    lh_scope **mod = lh_scope_data(error->scope);
    if (mod) CHECK(lh_cancel_within(quota.loop, *mod, 100));
}

// Wherever its memory ends, the mod is turned off, and is soon quiet.
static void turning_a_mod_off_needs_none_of_its_memory(void) {
    static const char *const mods[] = {
        "",
        "for _ = 1, 3 do loophost.scope():run(async(await), Promise.delay(1e6)) end",
        "async(function() local _ <close> = await(lock:acquire()) await(Promise.delay(1e6)) end)()",
        "loophost.group(function() await(loophost.channel():receive()) end):finally(print)",
        ("async(function() local _ <close> = loophost.defer(function() await(Promise.delay(1e6)) "
         "end)\n"
         "  await(Promise.delay(1e6)) end)()"),
    };
    for (size_t i = 0; i < 20 * sizeof mods / sizeof *mods; i++) {
        int faults = tally.faults;
        host *h = open_host((lh_config){.clock = LH_CLOCK_HOST, .on_error = turn_off});
        lh_scope *mod = lh_push_scope(h->loop, h->L, "mod", &mod);
        lua_setglobal(h->L, "mod");
        push_chunk(h, mods[i / 20]);
        lua_setglobal(h->L, "start");
        SCRIPT(h, "print, lock = function() end, loophost.semaphore(1) mod:run(start)\n"
                  "mod:run(setInterval, function() for _ = 1, 100 do T = { T } end end, 10)");
        void *user;
        quota.allocate = lua_getallocf(h->L, &user);
        quota.loop = h->loop, quota.allowed = (long)(i % 20), quota.errors = 0;
        lua_setallocf(h->L, allocate_by_quota, user);
        for (int frame = 0; frame < 20; frame++) play(h, FRAME_MS);
        CHECK_EQUAL(play(h, FRAME_MS), LH_IDLE);
        CHECK(quota.errors >= 1 && quota.errors <= (i < 60 ? 1 : 3)); // its clean-up fails too
        SCRIPT(h, "log(mod:status(), #loophost.tasks()) lock:acquire():andThen(function() "
                  "log('free') end)");
        lh_step(h->loop, NULL);
        CHECK_LOG(h, "cancelled 0 | free");
        lua_setallocf(h->L, quota.allocate, user);
        CLOSE(h);
        if (tally.faults > faults) printf("  %d errors in: %s\n", quota.errors, mods[i / 20]);
    }
}

int main(void) {
    RUN(overload_is_slow_motion);
    RUN(a_jump_ends_the_lag);
    RUN(no_entity_wakes_twice_in_a_frame);
    RUN(replays_are_exact_at_every_frame_rate);
    RUN(events_keep_their_place_on_the_hosts_clock);
    RUN(the_watchdog_ends_a_checkpoint_that_never_drains);
    RUN(it_names_the_line_and_spares_the_others);
    RUN(a_flood_is_one_error_and_spares_other_scopes);
    RUN(a_burst_is_no_runaway);
    RUN(the_time_between_steps_does_not_count);
    RUN(an_interval_is_cleared_after_three_strikes_in_a_row);
    RUN(so_is_one_that_starts_runaways);
    RUN(but_not_for_the_fault_of_another_scope);
    RUN(what_was_stopped_still_cleans_up);
    RUN(turning_a_mod_off_needs_none_of_its_memory);
    return report();
}
