#include "bind/module.h"

#include "bind/arguments.h"
#include "bind/async.h"
#include "bind/events.h"
#include "bind/failure.h"
#include "bind/observe.h"
#include "bind/scope.h"

#include <stdio.h>

LH_API int luaopen_loophost_spec(lua_State *L);

void module_install(Runtime *rt, lua_State *L, int env) {
    static const char *const globals[] = {"setTimeout",
                                          "setInterval",
                                          "setImmediate",
                                          "clearTimeout",
                                          "clearInterval",
                                          "clearImmediate",
                                          "nextTick",
                                          "queueMicrotask",
                                          "requestAnimationFrame",
                                          "cancelAnimationFrame",
                                          "Promise",
                                          "async",
                                          "await"};
    shelf_push(rt, L, SHELF_MODULE);
    for (size_t i = 0; i < sizeof globals / sizeof *globals; i++) {
        lua_pushstring(L, globals[i]);
        lua_getfield(L, -2, globals[i]);
        lua_rawset(L, env); // past a strict environment's guard
    }
    lua_pop(L, 1);
}

static int install(lua_State *L) {
    Runtime *rt = runtime_of(L);
    if (lua_isnoneornil(L, 1)) {
        lua_settop(L, 0);
        lua_pushglobaltable(L);
    }
    if (!lua_istable(L, 1)) raise_bad_argument(L, 1, "table", "loophost.install([env])");
    module_install(rt, L, 1);
    shelf_push(rt, L, SHELF_MODULE);
    return 1;
}

int exit_code(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_MODULE);
    lua_pushliteral(L, "exitCode");
    int is_integer, type = lua_rawget(L, -2);
    int code = (int)lua_tointegerx(L, -1, &is_integer);
    lua_pop(L, 2);
    if (type == LUA_TNIL || is_integer) return code;
    lua_pushliteral(L, "exitCode");
    lua_pushinteger(L, 1);
    shelf_push(rt, L, SHELF_MODULE);
    lua_insert(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_pushfstring(L, "loophost.exitCode must be a whole number, not this %s",
                    lua_typename(L, type));
    lua_pushnil(L);
    report_directly(rt, L, LH_UNCAUGHT_ERROR);
    return 1;
}

static int load_embedded(lua_State *L) {
    const EmbeddedFile *file = lua_touserdata(L, lua_upvalueindex(1));
    if (luaL_loadbufferx(L, (const char *)file->source, file->size, file->chunk_name, "t"))
        return lua_error(L);
    lua_pushstring(L, file->module);
    lua_call(L, 1, 1);
    return 1;
}

static void preload(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, luaopen_loophost);
    lua_setfield(L, -2, "loophost");
    lua_pushcfunction(L, internal_open);
    lua_setfield(L, -2, "loophost.internal");
    for (const EmbeddedFile *file = embedded_files; file->module; file++) {
        lua_pushlightuserdata(L, (void *)file);
        lua_pushcclosure(L, load_embedded, 1);
        lua_setfield(L, -2, file->module);
    }
    lua_pop(L, 1);
}

void module_build(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"install", install}, {NULL, NULL}};
    lua_newtable(L);
    shelf_set(rt, L, SHELF_ORIGINS);
    failures_open(rt, L);

    lua_createtable(L, 0, 32);
    runtime_set_functions(rt, L, functions);
    lua_pushliteral(L, LH_VERSION);
    lua_setfield(L, -2, "version");
    promises_open(rt, L);
    lua_setfield(L, -2, "Promise");
    timers_open(rt, L);
    async_open(rt, L);
    scopes_open(rt, L);
    events_open(rt, L);
    handlers_open(rt, L);
    observe_open(rt, L);
    run_open(rt, L);
    shelf_set(rt, L, SHELF_MODULE);
    preload(L);
}

// With no host to tell, an error that `run` does not raise goes where the interpreter's own do.
static void write_error(void *user, const lh_error *error) {
    (void)user;
    (void)fprintf(stderr, "loophost: %s\n%s%s", error->message, error->traceback,
                  *error->traceback ? "\n" : "");
}

int luaopen_loophost(lua_State *L) {
    Runtime *rt = runtime_push(L);
    if (!rt) {
        rt = runtime_new(L, &(lh_config){.on_error = write_error});
        rt->made_by_require = true;
    }
    shelf_push(rt, L, SHELF_MODULE);
    return 1;
}

// For a spec that requires the kit first: Lua's searcher finds this in loophost.so.
int luaopen_loophost_spec(lua_State *L) {
    luaL_requiref(L, "loophost", luaopen_loophost, false);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_getfield(L, -1, "loophost.spec");
    lua_call(L, 0, 1);
    return 1;
}
