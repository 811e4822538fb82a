// The C API: making, running and freeing a loop, and its time.
#include "bind/api.h"
#include "bind/drive.h"
#include "bind/events.h"
#include "bind/failure.h"
#include "bind/module.h"
#include "bind/native.h"
#include "bind/watchdog.h"

#include <string.h>

#define DEFAULT_JOBS 1000000

_Static_assert((int)LH_PROFILE_BROWSER == PROFILE_BROWSER && (int)LH_CLOCK_HOST == HOST_CLOCK,
               "the public enums are cast to the core's");

bool api_call(lua_State *L, lua_CFunction function, void *context, int count, int results) {
    if (!lua_checkstack(L, 2)) {
        lua_pop(L, count);
        return false;
    }
    lua_pushcfunction(L, function);
    if (count) lua_insert(L, -count - 1);
    lua_pushlightuserdata(L, context);
    if (lua_pcall(L, count + 1, results, 0) == LUA_OK) return true;
    lua_pop(L, 1);
    return false;
}

static int find_runtime(lua_State *L) {
    Runtime **found = api_context(L);
    Runtime *rt = runtime_push(L);
    if (rt && !rt->closed) *found = rt;
    return 0;
}

lh_loop *lh_get(lua_State *L) {
    Runtime *rt = NULL;
    api_call(L, find_runtime, &rt, 0, 0);
    return rt;
}

// Scripts that had required an earlier loop's modules get the new loop's.
static void forget_modules(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        if (strcmp(name, "loophost") != 0 && strncmp(name, "loophost.", 9) != 0) continue;
        lua_pushnil(L);
        lua_setfield(L, -4, name);
    }
}

// A promise keeps its runtime through its metatable's functions, which a script can take away.
static void keep_for_promises(Runtime *rt, lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, "loophost.freed");
    shelf_set_metatable(rt, L, SHELF_WEAK_KEYS_META);
    shelf_push(rt, L, SHELF_PROMISE_META);
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_rawset(L, -3);
}

typedef struct Attachment {
    lh_config config;
    Runtime *rt;
} Attachment;

static int attach(lua_State *L) {
    Attachment *attachment = api_context(L);
    Runtime *earlier = runtime_push(L);
    // One of its calls may be under way: a step, or whichever has run this finalizer.
    if (earlier &&
        (!earlier->closed || earlier->entries || earlier->frame || lua_gc(L, LUA_GCISRUNNING) < 0))
        return 0;
    if (earlier) keep_for_promises(earlier, L);
    uint64_t last_id = earlier ? earlier->ids.last : 0;
    if (earlier) forget_modules(L);
    Runtime *rt = attachment->rt = runtime_new(L, &attachment->config);
    rt->ids.last = last_id;
    if (attachment->config.no_globals) return 0;
    lua_pushglobaltable(L);
    module_install(rt, L, lua_gettop(L));
    return 0;
}

lh_loop *lh_attach(lua_State *L, const lh_config *config) {
    Attachment attachment = {.config = config ? *config : (lh_config){0}};
    config = &attachment.config;
    if ((unsigned)config->profile > LH_PROFILE_BROWSER || (unsigned)config->clock > LH_CLOCK_HOST ||
        !(config->watchdog_ms >= 0))
        return NULL;
    if (api_call(L, attach, &attachment, 0, 0)) return attachment.rt;
    lh_free(attachment.rt);
    return NULL;
}

// The runtime stays in the registry, closed, until the state ends or gets another.
void lh_free(lh_loop *loop) {
    if (!loop) return;
    watchdog_stop(loop);
    runtime_close(loop);
}

lua_State *lh_state(const lh_loop *loop) { return loop->main; }

lh_profile lh_get_profile(const lh_loop *loop) {
    return (lh_profile)current_loop(loop)->schedule.profile.name;
}

static int check_main_script(lua_State *L) {
    Runtime *rt = api_context(L);
    shelf_push(rt, L, SHELF_MAIN);
    report_if_stalled(rt, L, 1);
    return 0;
}

// Gives the host the failures that are queued: all to its callback, or one as the result.
static lh_status hand_over_failures(Runtime *rt, lh_status status) {
    while (has_failure(&rt->base) && !rt->closed) {
        entry_begin(rt); // a __tostring is a script too
        failure_publish(rt, rt->main);
        if (rt->config.on_error && !rt->closed)
            rt->config.on_error(rt->config.user, &rt->last_error);
        entry_end(rt, rt->main);
        if (!rt->config.on_error) return LH_ERROR;
    }
    return status == LH_ERROR ? LH_BUSY : status;
}

static lh_status step(Runtime *rt, Limits limits) {
    if (rt->closed) return LH_IDLE;
    if (rt->entries || rt->frame) return LH_BUSY;
    if (!lua_checkstack(rt->main, LUA_MINSTACK)) {
        rt->last_error = (lh_error){LH_UNCAUGHT_ERROR, true, "not enough memory", ""};
        if (!rt->config.on_error) return LH_ERROR;
        rt->entries++; // as for every on_error, so that it cannot step
        rt->config.on_error(rt->config.user, &rt->last_error);
        rt->entries--;
        rt->stopping = false;
        return LH_BUSY;
    }
    lh_status status = drive(rt, rt->main, &rt->base, limits);
    if (status == LH_IDLE && limits.exits && !rt->closed) {
        entry_begin(rt);
        if (!api_call(rt->main, check_main_script, rt, 0, 0)) report_no_memory(rt);
        entry_end(rt, rt->main);
    }
    return hand_over_failures(rt, status);
}

lh_status lh_step(lh_loop *loop, const lh_budget *budget) {
    Limits limits = {DEFAULT_JOBS, NEVER,
                     .endless = loop->base.schedule.clock.kind != VIRTUAL_CLOCK};
    if (budget && budget->jobs > 0) limits.jobs = budget->jobs;
    if (budget && budget->ms > 0) limits.span = time_from_ms(budget->ms);
    return step(loop, limits);
}

lh_status lh_run(lh_loop *loop) {
    return step(loop, (Limits){INT64_MAX, NEVER, .sleeps = true, .exits = true});
}

void lh_stop(lh_loop *loop) {
    loop->stopping = loop->entries != 0;
    call_attention(loop);
}

static void wake(Runtime *rt) {
    mailbox_ring(&rt->mailbox);
    if (atomic_load(&rt->has_backend)) rt->backend.wake(rt->backend.data);
}

void lh_interrupt(lh_loop *loop) {
    atomic_store(&loop->interrupted, true);
    call_attention(loop);
    if (pthread_equal(atomic_load(&loop->thread), pthread_self())) {
        watchdog_alert(loop->main);
        for (const Frame *frame = loop->frame; frame; frame = frame->parent) {
            watchdog_alert(frame->from);
            if (frame->thread) watchdog_alert(frame->thread);
        }
    }
    wake(loop);
}

bool lh_post(lh_loop *loop, lh_callback callback) {
    Native *native = native_new_letter(callback);
    if (!native) return false;
    if (mailbox_post(&loop->mailbox, &native->letter)) {
        call_attention(loop);
        wake(loop);
        if (loop->config.on_wake) loop->config.on_wake(loop->config.user);
    }
    return true;
}

const lh_error *lh_last_error(const lh_loop *loop) {
    return loop->last_error.message ? &loop->last_error : NULL;
}

typedef struct Finish {
    Runtime *rt;
    int status;
} Finish;

static int finish(lua_State *L) {
    Finish *finish = api_context(L);
    handlers_exit(finish->rt, L, finish->status ? finish->status : exit_code(finish->rt, L));
    if (!finish->status) finish->status = exit_code(finish->rt, L);
    return 0;
}

int lh_finish(lh_loop *loop, int status) {
    if (loop->closed || !lua_checkstack(loop->main, LUA_MINSTACK)) return status;
    Finish context = {loop, status};
    Scope *scope = loop->scope;
    loop->scope = &loop->base.root;
    loop->base.raises = false; // a `run` that is on the stack will not return
    entry_begin(loop);
    if (!api_call(loop->main, finish, &context, 0, 0)) {
        shelf_push(loop, loop->main, SHELF_NO_MEMORY);
        lua_pushnil(loop->main);
        report_directly(loop, loop->main, LH_UNCAUGHT_ERROR);
    }
    entry_end(loop, loop->main);
    loop->scope = scope;
    bool has_failed = !loop->config.on_error && hand_over_failures(loop, LH_IDLE) == LH_ERROR;
    return context.status ? context.status : has_failed;
}

double lh_now(lh_loop *loop) {
    const Clock *clock = &current_loop(loop)->schedule.clock;
    return clock_show(clock, clock_start(clock));
}

static double time_to_deadline(Runtime *loop) {
    Schedule *schedule = &loop->base.schedule;
    if (loop->closed) return -1;
    bool is_waiting = schedule->phase == PHASE_WAIT || schedule->phase == PHASE_FIRST_WAIT;
    if (mailbox_has_mail(&loop->mailbox) || has_failure(&loop->base) ||
        schedule_is_ready(schedule) || atomic_load(&loop->interrupted) ||
        (schedule->alive && !is_waiting))
        return 0;
    const Clock *clock = &schedule->clock;
    Time deadline = schedule_deadline(schedule);
    if (deadline == NEVER) return -1;
    if (clock->kind == VIRTUAL_CLOCK && !schedule->awaited) return schedule->alive ? 0 : -1;
    Time now = clock->kind == HOST_CLOCK ? clock->ceiling : clock_now(clock);
    return deadline > now ? (double)(deadline - now) / MILLISECOND : 0;
}

double lh_timeout(lh_loop *loop) {
    double ms = time_to_deadline(loop);
    const Schedule *schedule = &loop->base.schedule;
    bool step_polls =
        loop->hold_count && (schedule->alive || schedule->clock.kind != VIRTUAL_CLOCK);
    if (ms == 0 || loop->closed || !step_polls || !loop->config.on_wake || !loop->backend.stand_by)
        return ms;
    double most =
        loop->backend.stand_by(loop->backend.data, loop->config.on_wake, loop->config.user);
    return most >= 0 && (ms < 0 || most < ms) ? most : ms;
}

void lh_advance(lh_loop *loop, double ms) {
    Clock *clock = &loop->base.schedule.clock;
    if (clock->kind == HOST_CLOCK) clock_raise_ceiling(clock, ms);
}

void lh_jump(lh_loop *loop, double ms) {
    Clock *clock = &loop->base.schedule.clock;
    lh_advance(loop, ms);
    if (clock->kind == HOST_CLOCK) clock_pass(clock, NEVER);
}

void lh_frame(lh_loop *loop) { schedule_frame(&loop->base.schedule); }

bool lh_set_backend(lh_loop *loop, const lh_backend *backend) {
    if (loop->closed || loop->has_backend || !backend->poll || !backend->wake) return false;
    loop->backend = *backend;
    atomic_store(&loop->has_backend, true);
    return true;
}
