#include "kit/trace.h"

#include <lauxlib.h>

#define FINISH_KEY "loophost.trace" // in the registry: the function that ends the present trace

// Leaves no function in the registry, even if the one that was there raises.
static int finish_trace(lua_State *L) {
    if (lua_getfield(L, LUA_REGISTRYINDEX, FINISH_KEY) != LUA_TFUNCTION) return 0;
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, FINISH_KEY);
    lua_call(L, 0, 0);
    return 0;
}

// path or NULL, loop
static int switch_trace(lua_State *L) {
    const char *path = lua_touserdata(L, 1);
    const lh_loop *loop = lua_touserdata(L, 2);
    finish_trace(L);
    if (!path) return 0;
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    if (lua_getfield(L, -1, "loophost.trace") != LUA_TFUNCTION)
        return luaL_error(L, "lh_trace needs lh_open_kit");
    if (lua_getglobal(L, "io") != LUA_TTABLE || lua_getglobal(L, "require") != LUA_TFUNCTION)
        return luaL_error(L, "lh_trace needs the globals io and require as it starts");
    lua_pushliteral(L, "loophost.trace");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "startForHost");
    lua_pushstring(L, path);
    lua_pushstring(L, lh_profile_name(lh_get_profile(loop)));
    lua_call(L, 2, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, FINISH_KEY);
    return 0;
}

bool lh_trace(lh_loop *loop, const char *path) {
    lua_State *L = lh_state(loop);
    if (!lua_checkstack(L, 3)) return false;
    lua_pushcfunction(L, switch_trace);
    lua_pushlightuserdata(L, (void *)path);
    lua_pushlightuserdata(L, loop);
    if (lua_pcall(L, 2, 0, 0) == LUA_OK) return true;
    lh_report(loop, lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "the trace failed");
    lua_pop(L, 1);
    return false;
}
