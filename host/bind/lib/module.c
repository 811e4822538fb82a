// Builds the module from the other files of this folder, and sets the globals.
#include "bind/lib/module.h"

#include "bind/base/arguments.h"
#include "bind/base/lists.h"
#include "bind/lib/parts.h"
#include "bind/lib/run.h"
#include "bind/lib/standard.h"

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

// loophost.install([env])
static int install(lua_State *L) {
    Runtime *rt = runtime_of(L);
    if (lua_isnoneornil(L, 1)) {
        lua_settop(L, 0);
        lua_pushglobaltable(L);
    }
    if (!lua_istable(L, 1)) raise_bad_argument(L, 1, "table", "loophost.install([env])");
    module_install(rt, L, 1);
    lua_pushglobaltable(L);
    if (!lua_rawequal(L, 1, -1)) { // so that no environment can change another's
        lua_pushliteral(L, "Promise");
        promises_push_table(rt, L);
        lua_rawset(L, 1);
    }
    shelf_push(rt, L, SHELF_MODULE);
    return 1;
}

void module_build(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"install", install}, {NULL, NULL}};
    lists_open(rt, L);
    lua_createtable(L, 0, 40);
    runtime_set_functions(rt, L, functions);
    lua_pushliteral(L, LH_VERSION);
    lua_setfield(L, -2, "version");
    promises_open(rt, L);
    timers_open(rt, L);
    async_open(rt, L);
    scopes_open(rt, L);
    events_open(rt, L);
    on_open(rt, L);
    observe_open(rt, L);
    run_open(rt, L);
    groups_open(rt, L);
    channels_open(rt, L);
    semaphores_open(rt, L);
    inspect_open(rt, L);
    standard_open(rt, L);
    shelf_set(rt, L, SHELF_MODULE);
}
