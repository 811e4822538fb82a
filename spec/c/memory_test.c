// Strikes at each allocation of each scenario in turn: it fails, or it runs a finalizer that uses
// the loop. No job may run twice or be lost in silence, nothing may leak, and the loop must go on.
// Without the argument "all", which `make sweep` gives, most faults strike only at a sample.
#include "check.h"
#include "faults.h"
#include "port/system.h"

#include <limits.h>
#include <lualib.h>
#include <unistd.h>
#ifdef WITH_IO
#include <uv.h>
#endif

#define SCENARIOS "spec/c/memory_scenarios.lua"
#define NO_MEMORY "not enough memory"
#define MOST_ENTRIES 32
#define MOST_STEPS 5

typedef struct Fault {
    long refusals;
    const char *meddler;
    bool may_lose_work;
} Fault;

typedef struct Log {
    struct {
        char text[48];
        int count;
    } entries[MOST_ENTRIES];
    bool says_no_memory;
} Log;

static struct Trial {
    Heap heap;
    lua_State *L;
    lh_loop *loop;
    Log log;
    lh_id request, lingering;
    int unreleased;
    bool has_io, has_meddled;
} trial;

static bool is_thorough;
static char path[] = "/tmp/loophost-memory-XXXXXX";
static uintptr_t main_thread;
static bool may_refuse; // not again inside Lua's allocator

static bool refuses(void) {
    return system_thread_id() == main_thread && may_refuse && heap_refuses(&trial.heap);
}

// The linker sends the library's calls here.
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void *__wrap_malloc(size_t size) { return refuses() ? NULL : __real_malloc(size); }
void *__wrap_calloc(size_t count, size_t size) {
    return refuses() ? NULL : __real_calloc(count, size);
}
void *__wrap_realloc(void *block, size_t size) {
    return refuses() ? NULL : __real_realloc(block, size);
}

static void *allocate(void *user, void *block, size_t old_size, size_t size) {
    may_refuse = false;
    block = heap_resize(user, block, old_size, size);
    may_refuse = true;
    return block;
}

// ---- The log ----

static int *count_in(Log *log, const char *text) {
    for (int i = 0; i < MOST_ENTRIES; i++) {
        char *entry = log->entries[i].text;
        if (!*entry) snprintf(entry, sizeof log->entries->text, "%s", text);
        if (!strncmp(entry, text, sizeof log->entries->text - 1)) return &log->entries[i].count;
    }
    abort();
}

// If luaL_error has no memory for its message, Lua 5.5.0 joins the place to the value before it.
static bool is_half_a_message(const char *text) {
    size_t size = strlen(text);
    bool ends_in_place = size > 2 && !strcmp(text + size - 2, ": ");
    return (ends_in_place || strstr(text, "attempt to concatenate")) && LUA_VERSION_NUM >= 505;
}

static void log_text(const char *text) {
    // Lua's own words for a stack that could not grow.
    if (strstr(text, NO_MEMORY) || strstr(text, "stack overflow") || strstr(text, "ENOMEM") ||
        is_half_a_message(text))
        trial.log.says_no_memory = true;
    else
        ++*count_in(&trial.log, text);
    if (trial.has_io && trial.log.says_no_memory) lh_stop(trial.loop);
    if (trial.log.says_no_memory) lh_clear(trial.loop, trial.lingering); // or lh_run would wait
}

static int log_from_lua(lua_State *L) {
    log_text(lua_type(L, 1) == LUA_TSTRING ? lua_tostring(L, 1) : luaL_typename(L, 1));
    return 0;
}

// The second error of a block is a warning.
static void log_warning(void *user, const char *piece, int continues) {
    (void)user, (void)continues;
    if (strstr(piece, NO_MEMORY)) log_text(NO_MEMORY);
}

static void log_error(void *user, const lh_error *error) {
    (void)user;
    log_text(error->message);
    if (strstr(error->traceback, NO_MEMORY)) log_text(NO_MEMORY);
    if (trial.heap.refused > 100) lh_stop(trial.loop); // each refusal costs a full collection
}

// ---- The host's calls ----

static void run_note(lua_State *L, void *text) {
    log_text(lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : text);
}

static void release_note(void *text) {
    (void)text;
    trial.unreleased--;
}

static lh_callback note(const char *text) {
    trial.unreleased++;
    return (lh_callback){run_note, release_note, (void *)text};
}

static lh_id need(lh_id result) {
    if (!result) log_text(NO_MEMORY);
    return result;
}

static void start_mod(lua_State *L, void *data) {
    (void)data;
    lua_rawgetp(L, LUA_REGISTRYINDEX, &trial);
    lua_call(L, 0, 0);
}

// Runs the function on top in a new scope, and turns that off.
static void use_mod(lua_State *L) {
    lua_rawsetp(L, LUA_REGISTRYINDEX, &trial);
    if (!need(lh_push_scope(trial.loop, L, "mod", NULL) != NULL)) return;
    lh_scope *scope = lh_to_scope(trial.loop, L, -1);
    if (!need(scope != NULL)) return;
    need(lh_enter(trial.loop, scope, (lh_callback){.run = start_mod}));
    need(lh_set_paused(trial.loop, scope, true));
    need(lh_cancel(trial.loop, scope));
}

static void take_value(lua_State *L, void *text) {
    lua_pushstring(L, text);
    lh_resolve(trial.loop, L, trial.request, 1);
}

static void offer_if_wanted(void *text, bool is_wanted) {
    (void)text;
    if (is_wanted) lh_offer(trial.loop, trial.request);
}

// Pushes a request whose value is at hand.
static int push_request(lua_State *L) {
    static const lh_request functions = {.on_wanted = offer_if_wanted, .take = take_value};
    trial.request = need(lh_promise(trial.loop, L, "request", note("the host's value")));
    if (!trial.request) return 0;
    if (need(lh_set_request(trial.loop, trial.request, &functions)))
        lh_offer(trial.loop, trial.request);
    lh_set_ref(trial.loop, trial.request, false);
    return 1;
}

static void end_lingering(lua_State *L, void *data) {
    (void)data;
    lua_pushstring(L, "has failed to end");
    lh_reject(trial.loop, L, trial.lingering);
}

static void ask_to_end(lua_State *L, void *data) {
    (void)L, (void)data;
    lh_callback end = {.run = end_lingering};
    if (!need(lh_queue_as(trial.loop, trial.lingering, LH_POLL, end)))
        lh_clear(trial.loop, trial.lingering);
}

// Pushes the promise of an operation that takes a turn to end, and then fails.
static int push_lingering(lua_State *L) {
    trial.lingering = need(lh_promise(trial.loop, L, "work", (lh_callback){.run = ask_to_end}));
    if (!trial.lingering) return 0;
    lh_set_ref(trial.loop, trial.lingering, false);
    need(lh_set_lingering(trial.loop, trial.lingering, false));
    return 1;
}

static int call_host(lua_State *L) {
    static const char *const names[] = {"callbacks", "call",     "promise", "resolve", "path",
                                        "lend",      "mod",      "request", "linger",  "closer",
                                        "last",      "dispatch", 0};
    lh_loop *loop = trial.loop;
    switch (luaL_checkoption(L, 1, NULL, names)) {
    case 0:
        for (lh_queue_kind queue = LH_TICK; queue <= LH_FRAME; queue++)
            need(lh_queue(loop, queue, note("queued")));
        need(lh_set_timeout(loop, 2, note("timeout")));
        need(lh_post(loop, note("posted")));
        lh_id hold = need(lh_hold(loop, "hold", note("hold cancelled")));
        need(lh_queue_as(loop, hold, LH_POLL, note("polled")));
        lh_clear(loop, hold);
        need(lh_push_events(loop, L));
        return 0;
    case 1: need(lh_call(loop, L, 0, note("done"))); return 0;
    case 2:
        lua_pushinteger(L, need(lh_promise(loop, L, "promise", note(lua_tostring(L, 2)))));
        lh_set_ref(loop, lua_tointeger(L, -1), false);
        return 2;
    case 3: need(lh_resolve(loop, L, lua_tointeger(L, 2), lua_gettop(L) - 2)); return 0;
    case 4: lua_pushstring(L, path); return 1;
    case 5: {
        lh_id promise = need(lh_promise(loop, L, "promise", (lh_callback){0}));
        if (!need(lh_lend(loop, L, promise, 0, note("given back")))) lh_clear(loop, promise);
        return 0;
    }
    case 6: use_mod(L); return 0;
    case 7: return push_request(L);
    case 8: return push_lingering(L);
    case 9: return (int)need(lh_push_deferred_close(loop, L));
    case 10: need(lh_close_last(loop, note("closed last"))); return 0;
    default:
        lua_pushvalue(L, 1);
        need(lh_dispatch(loop, L, 2, "ping", 1));
        return 0;
    }
}

// ---- One trial ----

static void run_lua(lua_State *L, const char *source, int count, int results) {
    luaL_loadstring(L, source);
    lua_insert(L, -count - 1);
    if (lua_pcall(L, count, results, 0) == LUA_OK) return;
    puts(lua_tostring(L, -1));
    exit(1);
}

static void open_state(void) {
    trial = (struct Trial){0};
    trial.L = NEW_STATE(allocate, &trial.heap);
    lua_gc(trial.L, LUA_GCSTOP);
    lua_setwarnf(trial.L, log_warning, NULL);
    luaL_openlibs(trial.L);
}

static void close_state(void) {
    lua_setwarnf(trial.L, NULL, NULL);
    lua_close(trial.L);
    CHECK_EQUAL(trial.heap.bytes, 0);
    CHECK_EQUAL(trial.unreleased, 0);
}

static struct {
    const char *code;
    size_t size;
} scenarios;

// Leaves the tables of scenarios and meddlers on the stack.
static void open_trial(lh_profile profile) {
    open_state();
    trial.loop = lh_attach(
        trial.L,
        &(lh_config){.profile = profile, .clock = LH_CLOCK_VIRTUAL, .on_error = log_error});
    lh_open_kit(trial.loop);
#ifdef WITH_IO
    lh_open_io(trial.loop);
#endif
    luaL_loadbuffer(trial.L, scenarios.code, scenarios.size, SCENARIOS);
    lua_pushcfunction(trial.L, log_from_lua);
    lua_pushcfunction(trial.L, call_host);
    lua_call(trial.L, 2, 2);
}

static int note_meddling(lua_State *L) {
    (void)L;
    trial.has_meddled = true;
    return 0;
}

// Replaces the scenario on top with one that runs in a scope, and leaves garbage that will meddle.
static void prepare_meddler(lua_State *L, const char *meddler) {
    lua_getfield(L, 2, meddler);
    lua_pushcfunction(L, note_meddling);
    run_lua(L,
            "local scenario, meddle, note = ...\n"
            "local scope = require('loophost').scope()\n"
            "setmetatable({}, { __gc = function() note() meddle(scope) end })\n"
            "return function() scope:run(async(scenario)) end",
            3, 1);
}

static void run_to_end(void) {
    for (int i = 0; i < MOST_STEPS; i++)
        if ((trial.has_io && trial.log.says_no_memory) || lh_run(trial.loop) == LH_IDLE) return;
}

static void check_recovery(lua_State *L) {
    int before = *count_in(&trial.log, "recovered");
    lua_pushcfunction(L, log_from_lua);
    run_lua(L, "Promise.delay(1, 'recovered'):andThen(AFTERWARDS or ...)", 1, 0);
    run_to_end();
    CHECK_EQUAL(*count_in(&trial.log, "recovered"), before + 1);
}

static bool has_io(const char *name) { return strncmp(name, "io_", 3) == 0; }

// Strikes at allocation number `at`, or with -1 nowhere. False if there are not that many.
static bool run_trial(const char *name, lh_profile profile, Fault fault, long at) {
    open_trial(profile);
    lua_State *L = trial.L;
    trial.has_io = has_io(name);
    lua_getfield(L, 1, name);
    if (fault.meddler) prepare_meddler(L, fault.meddler);
    if (fault.meddler) heap_collect_at(&trial.heap, L, at + 1);
    trial.heap.grants = at;
    trial.heap.refusals = at < 0 ? 0 : fault.refusals;

    need(lh_main(trial.loop, L, 0));
    double grace_ms = fault.refusals == LONG_MAX && at >= 0 ? 0.1 : 60000; // it keeps trying
    if (strcmp(name, "shutdown") == 0) need(lh_shutdown(trial.loop, grace_ms));
    run_to_end();
    lh_finish(trial.loop, 0);
    bool has_struck = trial.heap.refused || trial.has_meddled;
    trial.heap.refusals = trial.heap.until_collection = 0;
    if (!trial.has_io) check_recovery(L);
    const char *wrong = audit(trial.loop);
    check(HERE, !wrong, "%s", wrong);
    CHECK_EQUAL(lua_gettop(L), 2);
    trial.heap.refusals = fault.refusals; // closing needs no memory
    close_state();
    return has_struck;
}

static void compare_logs(Log *clean, Fault fault) {
    for (int i = 0; i < MOST_ENTRIES && *clean->entries[i].text; i++) {
        const char *text = clean->entries[i].text;
        int want = clean->entries[i].count, got = *count_in(&trial.log, text);
        bool is_excused = fault.may_lose_work || trial.log.says_no_memory;
        check(HERE, got == want || (got < want && is_excused), "'%s' %d times, not %d", text, got,
              want);
    }
}

static void sweep(const char *name, lh_profile profile, Fault fault) {
    run_trial(name, profile, fault, -1);
    Log clean = trial.log;
    CHECK(*clean.entries[1].text && !clean.says_no_memory);
    long at = 0;
    int stride = is_thorough ? 1 : has_io(name) ? 17 : fault.refusals == 2 ? 1 : 7;
    for (int faults = tally.faults; run_trial(name, profile, fault, at); at += stride) {
        compare_logs(&clean, fault);
        if (tally.faults == faults) continue;
        printf("  in '%s' under profile %d, at allocation %ld, with the log:\n", name, profile, at);
        for (int i = 0; i < MOST_ENTRIES && trial.log.entries[i].count; i++)
            printf("    %s\n", trial.log.entries[i].text);
        return;
    }
    CHECK(at > 5);
}

static lua_State *names; // of the scenarios, on its stack above the code

// Each fault takes the profiles in another turn, so that every scenario meets all three.
static void sweep_all(Fault fault) {
    static int turn;
    turn++;
    for (int i = 2; i <= lua_gettop(names); i++)
        sweep(lua_tostring(names, i), (i + turn) % 3, fault);
}

static void one_allocation_fails(void) { sweep_all((Fault){.refusals = 1}); }
static void an_allocation_and_its_retry_fail(void) { sweep_all((Fault){.refusals = 2}); }
static void the_report_fails_too(void) { sweep_all((Fault){.refusals = 6}); }
static void every_later_allocation_fails(void) { sweep_all((Fault){.refusals = LONG_MAX}); }
static void a_finalizer_adds_work(void) { sweep_all((Fault){.meddler = "crowd"}); }
static void a_finalizer_cancels(void) { sweep_all((Fault){0, "cancel", true}); }
static void a_finalizer_pauses(void) { sweep_all((Fault){0, "pause", true}); }
static void a_finalizer_clears_timers(void) { sweep_all((Fault){0, "clear", true}); }

static void attaching_fails_cleanly(void) {
    bool has_struck = true;
    for (long at = 0; has_struck; at++) {
        open_state();
        trial.heap.grants = at;
        trial.heap.refusals = at % 2 ? 2 : LONG_MAX;
        trial.loop = lh_attach(trial.L, &(lh_config){.clock = LH_CLOCK_VIRTUAL});
        has_struck = trial.heap.refused;
        trial.heap.refusals = 0;
        CHECK(lh_get(trial.L) == trial.loop);
        if (!trial.loop) trial.loop = lh_attach(trial.L, &(lh_config){.clock = LH_CLOCK_VIRTUAL});
        check_recovery(trial.L);
        close_state();
    }
}

static void load_scenarios(void) {
    names = luaL_newstate();
    luaL_openlibs(names);
    run_lua(names,
            "package.loaded.loophost = {}\n"
#ifdef WITH_IO
            "package.preload['loophost.fs'] = true\n"
#endif
            "local chunk, list = assert(loadfile('" SCENARIOS "')), {}\n"
            "local scenarios = chunk()\n"
#ifdef _WIN32
            "scenarios.io_children = nil\n" // it runs /bin/cat
#endif
            "for name in pairs(scenarios) do list[#list + 1] = name end\n"
            "table.sort(list)\n"
            "return string.dump(chunk), table.unpack(list)",
            0, LUA_MULTRET);
    scenarios.code = lua_tolstring(names, 1, &scenarios.size);
}

int main(int argc, char **argv) {
    is_thorough = argc > 1 && strcmp(argv[1], "all") == 0;
    main_thread = system_thread_id();
#ifdef WITH_IO
    // libuv aborts if its own tables cannot grow, and the linker would wrap a static one's calls.
    uv_replace_allocator(__real_malloc, __real_realloc, __real_calloc, free);
#endif
    load_scenarios();
    close(mkstemp(path));
    RUN(attaching_fails_cleanly);
    RUN(one_allocation_fails);
    RUN(an_allocation_and_its_retry_fail);
    RUN(the_report_fails_too);
    RUN(every_later_allocation_fails);
    RUN(a_finalizer_adds_work);
    RUN(a_finalizer_cancels);
    RUN(a_finalizer_pauses);
    RUN(a_finalizer_clears_timers);
    lua_close(names);
    unlink(path);
    return report();
}
