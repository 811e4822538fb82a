// The C API: making and freeing a loop.
#include "bind/api/attach.h"

#include "bind/api/protect.h"
#include "bind/base/errors.h"
#include "bind/lib/module.h"
#include "bind/work/work.h"

#include <string.h>

_Static_assert((int)LH_PROFILE_BROWSER == PROFILE_BROWSER && (int)LH_CLOCK_HOST == HOST_CLOCK,
               "the public enums are cast to the core's");

// The runtime's finalizer, which runs as the state closes or after lh_attach has replaced it.
static int collect_runtime(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    host_destroy(rt);
    schedule_destroy(&rt->base.schedule);
    for (Loop *loop = rt->base.next; loop; loop = loop->next) schedule_destroy(&loop->schedule);
    for (TaskRef ref = 0; (ref = tasks_after(&rt->tasks, ref));)
        if (task_of(rt, ref)->action == ACTION_ALARM)
            timers_destroy(&anchored_scope(rt, ref)->own_clock->timers);
    ids_destroy(&rt->ids, &rt->tasks);
    tasks_destroy(&rt->tasks);
    return 0;
}

// The loader of "loophost" in package.preload.
static int push_module(lua_State *L) {
    Runtime *rt = runtime_push(L);
    shelf_push(rt, L, SHELF_MODULE);
    return 1;
}

Runtime *runtime_build(lua_State *L, const lh_config *config) {
    Runtime *rt = runtime_new(L, config, collect_runtime);
    tasks_make_room(rt, L, SCHEDULE_LISTS);
    schedule_init(&rt->base.schedule, &rt->tasks, profile_get((ProfileName)config->profile),
                  (ClockKind)config->clock);
    errors_open(rt, L);
    coroutines_open(rt, L);
    module_build(rt, L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, push_module);
    lua_setfield(L, -2, "loophost");
    lua_pop(L, 1);
    runtime_open(rt, L);
    watchdog_start(rt, config->watchdog_ms);
    return rt;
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

// The part of lh_attach that may raise. It leaves `rt` NULL if the state cannot take a new loop.
static int attach(lua_State *L) {
    Attachment *attachment = api_context(L);
    Runtime *earlier = runtime_push(L);
    // One of its calls may be under way: a step, or whichever has run this finalizer.
    if (earlier && (!earlier->closed || earlier->host.entries || earlier->activation ||
                    lua_gc(L, LUA_GCISRUNNING) < 0))
        return 0;
    if (earlier) keep_for_promises(earlier, L);
    uint64_t last_id = earlier ? earlier->ids.last : 0;
    if (earlier) forget_modules(L);
    Runtime *rt = attachment->rt = runtime_build(L, &attachment->config);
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
    host_close(loop);
    watchdog_stop(loop);
}

lua_State *lh_state(const lh_loop *loop) { return loop->main; }

lh_profile lh_get_profile(const lh_loop *loop) {
    return (lh_profile)current_loop(loop)->schedule.profile.name;
}

const char *lh_profile_name(lh_profile profile) {
    return (unsigned)profile < PROFILE_COUNT ? profile_names[profile] : NULL;
}

bool lh_splits_file_calls(const lh_loop *loop) {
    return current_loop(loop)->schedule.profile.splits_file_calls;
}

bool lh_set_backend(lh_loop *loop, const lh_backend *backend) {
    return !loop->closed && host_set_backend(&loop->host, backend);
}
