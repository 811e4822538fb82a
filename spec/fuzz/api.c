// Turns bytes into calls of the C API, and through api.lua into calls of the Lua API. Each callback
// reads on from the same bytes, so calls nest in every way. Memory may run out at any point.
#include "fuzz.h"

#include <math.h>
#include <string.h>

#define IDS 8
#define MOST_POLLS 200
#define PICK(array) ((array)[next_byte() % (sizeof(array) / sizeof *(array))])

static struct Run {
    const uint8_t *next, *end;
    Heap heap;
    lh_config config;
    lh_loop *loop;
    bool is_attaching, is_freed;
    lh_id ids[IDS];
    int ids_made, unreleased, polls, depth;
} run;

// The functions that api.lua returns, by their keys in the registry.
enum { REACT = 1000, VALUES, TARGET, SCOPE, KEEP, ATTACHED, LAST_KEY = ATTACHED };

static int next_byte(void) { return run.next < run.end ? *run.next++ : 0; }

static double next_ms(void) {
    static const double times[] = {0, 1, 2, 5, 17, 0.3, 1000, -1, NAN, 2.8e14, 1e300, INFINITY};
    return PICK(times);
}

static lh_id next_id(void) { return PICK(run.ids); }

static void keep_id(lh_id id) {
    EXPECT(id >= 0);
    run.ids[run.ids_made++ % IDS] = id;
}

// Pops `count` values and calls a function of api.lua. Returns the count of what it pushed.
static int ask_script(lua_State *L, int key, int count) {
    int top = lua_gettop(L) - count;
    lua_rawgeti(L, LUA_REGISTRYINDEX, key);
    lua_insert(L, top + 1);
    if (lua_pcall(L, count, LUA_MULTRET, 0) != LUA_OK || !lua_checkstack(L, 4)) lua_settop(L, top);
    return lua_gettop(L) - top;
}

static void push_one(lua_State *L, int key) {
    int top = lua_gettop(L);
    ask_script(L, key, 0);
    lua_settop(L, top + 1);
}

// ---- Callbacks ----

typedef struct Callback {
    bool repeats, has_run, is_running;
} Callback;

static void run_callback(lua_State *L, void *data) {
    Callback *callback = data;
    EXPECT(callback->repeats || !callback->has_run);
    callback->has_run = callback->is_running = true;
    lua_rawgeti(L, LUA_REGISTRYINDEX, REACT);
    int status = lua_pcall(L, 0, 0, 0);
    callback->is_running = false;
    if (status != LUA_OK) lua_error(L);
}

static void release_callback(void *data) {
    EXPECT(!((Callback *)data)->is_running);
    run.unreleased--;
    free(data);
}

static lh_callback new_callback(bool repeats) {
    Callback *callback = malloc(sizeof *callback);
    *callback = (Callback){.repeats = repeats};
    run.unreleased++;
    return (lh_callback){next_byte() % 8 == 7 ? NULL : run_callback, release_callback, callback};
}

// A request's source may offer again when it is wanted, and do anything when it is asked.
static void note_wanted(void *data, bool is_wanted) {
    (void)data;
    if (is_wanted && next_byte() % 2) lh_offer(run.loop, next_id());
}

static void call_host(lua_State *L);

static void take_value(lua_State *L, void *data) {
    (void)data;
    int choice = next_byte() % 4;
    if (choice == 3) call_host(L);
    if (choice == 1 || choice == 2) lh_resolve(run.loop, L, next_id(), ask_script(L, VALUES, 0));
}

static const lh_request request_functions = {.on_wanted = note_wanted, .take = take_value};

static void read_scope(const lh_scope *scope) {
    const char *name = lh_scope_name(scope);
    EXPECT(!name || strlen(name) < HEAP_LIMIT);
    EXPECT(!lh_scope_data(scope) || lh_scope_data(scope) == &run);
}

static void use_scope(lh_scope *scope) {
    int choice = next_byte() % 4;
    if (choice == 0)
        lh_enter(run.loop, scope, new_callback(false));
    else if (choice == 1)
        lh_cancel(run.loop, scope);
    else
        lh_set_paused(run.loop, scope, choice == 2);
}

// An allocator may ask whose memory this is.
static void *allocate(void *heap, void *block, size_t old_size, size_t size) {
    if (run.loop && !run.is_freed) read_scope(lh_current_scope(run.loop));
    return heap_resize(heap, block, old_size, size);
}

static void on_error(void *user, const lh_error *error) {
    (void)user;
    EXPECT(strlen(error->message) + strlen(error->traceback) < HEAP_LIMIT);
    read_scope(error->scope);
    int choice = next_byte() % 8;
    if (choice == 6) use_scope(error->scope);
    if (choice == 7) call_host(lh_state(run.loop));
}

// Nothing ever sleeps: where a run would go on for ever, it is interrupted.
static void poll_backend(void *data, double ms) {
    (void)data;
    if (next_byte() % 4 == 3) lh_queue_as(run.loop, next_id(), LH_POLL, new_callback(false));
    if (ms != 0 || ++run.polls > MOST_POLLS) lh_interrupt(run.loop);
}

static void wake_backend(void *data) { (void)data; }

static bool watch_signal(void *data, const char *name, bool wanted) {
    (void)data, (void)wanted;
    return strcmp(name, "SIGINT") == 0;
}

// ---- The host's calls ----

static void free_loop(void) {
    run.is_freed = true;
    lh_free(run.loop);
}

static void attach(lua_State *L) {
    if (run.is_attaching) return;
    // Lua skips a finalizer that it has no memory or C stack to call. So no loop may be garbage.
    run.heap.refusals = 0;
    run.is_attaching = true;
    lh_loop *loop = lh_attach(L, &run.config);
    run.is_attaching = false;
    if (!loop) return;
    lh_open_kit(loop);
    runtime_push(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, loop);
    run.loop = loop;
    run.is_freed = false;
    EXPECT(lh_set_backend(
        loop, &(lh_backend){.poll = poll_backend, .wake = wake_backend, .watch = watch_signal}));
    // The back end is polled only while there is a hold.
    if (!lh_set_ref(loop, lh_hold(loop, NULL, (lh_callback){0}), false)) free_loop();
    ask_script(L, ATTACHED, 0);
}

static void step(void) {
    lh_status status = lh_step(run.loop, &(lh_budget){.jobs = 1 + next_byte()});
    if (status == LH_ERROR) EXPECT(strlen(lh_last_error(run.loop)->message) < HEAP_LIMIT);
}

static void dispatch(lua_State *L) {
    static const char *const types[] = {"a", "b", "SIGINT", "exit"};
    push_one(L, TARGET);
    int target = lua_isnil(L, -1) ? 0 : lua_gettop(L), count = ask_script(L, VALUES, 0);
    lh_dispatch(run.loop, L, target, PICK(types), count);
    lh_has_listeners(run.loop, L, target, PICK(types));
    lua_pop(L, 1);
}

static void call_function(lua_State *L, bool is_main) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, REACT);
    int count = ask_script(L, VALUES, 0);
    if (is_main)
        lh_main(run.loop, L, count);
    else
        lh_call(run.loop, L, count, new_callback(false));
}

// Makes the newest hold or promise a request, lingering, both or neither.
static void mark_newest(void) {
    lh_id id = run.ids[(run.ids_made - 1) % IDS];
    int choice = next_byte();
    if (choice & 1) lh_set_request(run.loop, id, &request_functions);
    if (choice & 2) lh_offer(run.loop, id);
    if (choice & 4) lh_set_lingering(run.loop, id, choice & 8);
}

static void make_call(lua_State *L) {
    int count;
    switch (next_byte() % 48) {
    case 0: lua_pop(L, ask_script(L, REACT, 0)); break;
    case 1:
    case 2: call_function(L, true); break;
    case 3: call_function(L, false); break;
    case 4: keep_id(lh_queue(run.loop, next_byte() % 8, new_callback(false))); break;
    case 5: keep_id(lh_queue_as(run.loop, next_id(), next_byte() % 7, new_callback(false))); break;
    // A script may refresh a timeout from inside it.
    case 6: keep_id(lh_set_timeout(run.loop, next_ms(), new_callback(true))); break;
    case 7: keep_id(lh_set_interval(run.loop, next_ms(), new_callback(true))); break;
    case 8:
        keep_id(lh_hold(run.loop, "hold", new_callback(false)));
        mark_newest();
        break;
    case 9:
        count = lua_gettop(L);
        keep_id(lh_promise(run.loop, L, "promise", new_callback(false)));
        mark_newest();
        ask_script(L, KEEP, lua_gettop(L) - count);
        break;
    case 10:
        count = ask_script(L, VALUES, 0);
        lh_resolve(run.loop, L, next_id(), count);
        break;
    case 11:
        push_one(L, VALUES);
        lh_reject(run.loop, L, next_id());
        break;
    case 12: lh_clear(run.loop, next_id()); break;
    case 13: lh_set_ref(run.loop, next_id(), lh_is_pending(run.loop, next_id())); break;
    case 14: lh_post(run.loop, new_callback(false)); break;
    case 15: ask_script(L, KEEP, lh_push_events(run.loop, L)); break;
    case 16: dispatch(L); break;
    case 17: lh_advance(run.loop, next_ms()); break;
    case 18: lh_jump(run.loop, next_ms()); break;
    case 19: lh_frame(run.loop); break;
    case 20: EXPECT(!isnan(lh_timeout(run.loop) + lh_now(run.loop) + lh_lag(run.loop))); break;
    case 21: lh_stop(run.loop); break;
    case 22: lh_interrupt(run.loop); break;
    case 23: lh_finish(run.loop, 0); break;
    case 24: lh_run(run.loop); break;
    case 25:
        if (next_byte() % 4 == 3) free_loop();
        break;
    case 26: attach(L); break;
    case 27:
        count = ask_script(L, VALUES, 0);
        lh_lend(run.loop, L, next_id(), count, new_callback(false));
        break;
    case 28: ask_script(L, KEEP, lh_push_scope(run.loop, L, "mod", &run) != NULL); break;
    case 29:
        push_one(L, SCOPE);
        use_scope(lh_to_scope(run.loop, L, -1));
        lua_pop(L, 1);
        break;
    case 30: use_scope(lh_current_scope(run.loop)); break;
    case 31: lh_shutdown(run.loop, next_byte() % 4 ? 1000 : 0); break;
    case 32: lh_report(run.loop, "report"); break;
    case 33: lh_set_request(run.loop, next_id(), &request_functions); break;
    case 34:
    case 35: lh_offer(run.loop, next_id()); break;
    case 36: lh_set_lingering(run.loop, next_id(), true); break;
    case 37: lh_close_last(run.loop, new_callback(false)); break;
    case 38:
        lua_rawgeti(L, LUA_REGISTRYINDEX, REACT);
        ask_script(L, KEEP, lh_push_deferred_close(run.loop, L));
        break;
    default: step(); break;
    }
}

static void call_host(lua_State *L) {
    if (run.depth == 16 || !lua_checkstack(L, 8)) return;
    int top = lua_gettop(L);
    run.depth++;
    make_call(L);
    run.depth--;
    EXPECT(lua_gettop(L) == top);
}

// ---- What api.lua is given ----

static int give_byte(lua_State *L) {
    lua_pushinteger(L, next_byte());
    return 1;
}

static int give_host(lua_State *L) {
    call_host(L);
    lua_pushinteger(L, next_id());
    return 1;
}

static int give_starve(lua_State *L) {
    (void)L;
    static const long refusals[] = {1, 2, 2, 2, 3, 4, 8, 64};
    run.heap.grants = next_byte() % 32;
    if (!run.is_attaching) run.heap.refusals = PICK(refusals);
    return 0;
}

static int give_collect_soon(lua_State *L) {
    (void)L;
    heap_collect_at(&run.heap, lh_state(run.loop), 1 + next_byte() % 8);
    return 0;
}

static int give_fail(lua_State *L) { fail(lua_tostring(L, 1)); }

static void load_script(lua_State *L) {
    push_script(L, "spec/fuzz/api.lua");
    lua_pushcfunction(L, give_byte);
    lua_pushcfunction(L, give_host);
    lua_pushcfunction(L, give_starve);
    lua_pushcfunction(L, give_collect_soon);
    lua_pushcfunction(L, give_fail);
    lua_call(L, 5, LAST_KEY - REACT + 1);
    for (int key = LAST_KEY; key >= REACT; key--) lua_rawseti(L, LUA_REGISTRYINDEX, key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    run = (struct Run){.next = data, .end = data + size};
    int choice = next_byte();
    run.config = (lh_config){.profile = choice % 3,
                             .clock = choice / 3 % 4 ? LH_CLOCK_VIRTUAL : LH_CLOCK_HOST,
                             .on_error = choice / 12 % 2 ? on_error : NULL,
                             .watchdog_ms = choice / 24 % 2 ? INFINITY : 0,
                             .no_globals = true};
    lua_State *L = open_state(&run.heap);
    lua_setallocf(L, allocate, &run.heap);
    load_script(L);
    attach(L);
    // The last bytes are for the finalizers that run as the state closes.
    for (int kept = choice / 48 * 4; run.end - run.next > kept;) {
        call_host(L);
        if (next_byte() % 2) step();
        const char *wrong = run.is_freed ? NULL : audit(run.loop);
        if (wrong) fail(wrong);
    }
    lua_setallocf(L, heap_resize, &run.heap);
    close_state(L, &run.heap);
    EXPECT(run.unreleased == 0);
    return 0;
}
