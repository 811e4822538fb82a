#include "kit/kit.h"

#include "bind/api/protect.h"
#include "kit/embedded.h"
#include "kit/explore.h"
#include "kit/scenario.h"
#include "kit/tracer.h"

static int load_embedded(lua_State *L) {
    const EmbeddedFile *file = lua_touserdata(L, lua_upvalueindex(1));
    if (luaL_loadbufferx(L, (const char *)file->source, file->size, file->chunk_name, "t"))
        return lua_error(L);
    lua_pushstring(L, file->module);
    lua_call(L, 1, 1);
    return 1;
}

static int preload(lua_State *L) {
    lua_pushcfunction(L, preload); // a worker calls it for its own state
    lua_setfield(L, LUA_REGISTRYINDEX, "loophost.kit");
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, luaopen_loophost_internal);
    lua_setfield(L, -2, "loophost.internal");
    for (const EmbeddedFile *file = embedded_files; file->module; file++) {
        lua_pushlightuserdata(L, (void *)file);
        lua_pushcclosure(L, load_embedded, 1);
        lua_setfield(L, -2, file->module);
    }
    return 1;
}

bool lh_open_kit(lh_loop *loop) {
    return !loop->closed && api_call(loop->main, preload, NULL, 0, 0);
}

int luaopen_loophost_internal(lua_State *L) {
    luaL_requiref(L, "loophost", luaopen_loophost, false);
    Runtime *rt = runtime_push(L);
    lua_newtable(L);
    scenario_open(rt, L);
    tracer_open(rt, L);
    races_open(rt, L);
    simulator_open(L);
    return 1;
}

static int load_module(lua_State *L, const char *name) {
    preload(L);
    lua_getfield(L, -1, name);
    lua_call(L, 0, 1);
    return 1;
}

int luaopen_loophost_spec(lua_State *L) { return load_module(L, "loophost.spec"); }
int luaopen_loophost_trace(lua_State *L) { return load_module(L, "loophost.trace"); }
