// Loads the Lua files that sources.mk lists for the I/O, and gives them the little that needs C.
#include "io/scripts.h"

#include <lauxlib.h>
#include <string.h>

#define OWNERS "loophost.owners" // in the registry: what `hold` was given, by address and weakly

static void push_module_chunk(lua_State *L, const char *module) {
    const EmbeddedFile *file = embedded_io_files;
    while (strcmp(file->module, module) != 0) file++;
    if (luaL_loadbuffer(L, (const char *)file->source, file->size, file->chunk_name)) lua_error(L);
}

static int open_module(lua_State *L) {
    push_module_chunk(L, luaL_checkstring(L, 1));
    lua_call(L, 0, 1);
    return 1;
}

void scripts_require(lua_State *L, const char *module) {
    luaL_requiref(L, module, open_module, false);
}

int scripts_serve(lua_State *L) {
    scripts_require(L, "loophost.serve");
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
}

static void call_owner(lua_State *L, void *address) {
    lua_getfield(L, LUA_REGISTRYINDEX, OWNERS);
    if (lua_rawgetp(L, -1, address) != LUA_TNIL) lua_call(L, 0, 0);
}

// Makes a hold that keeps nothing alive, as an idle stream does, and so ends when streams do.
static int hold(lua_State *L) {
    lh_loop *loop = lh_get(L);
    void *address = (void *)lua_topointer(L, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, OWNERS);
    lua_pushvalue(L, 1);
    lua_rawsetp(L, -2, address);
    lh_id id = loop ? lh_hold(loop, "socket", (lh_callback){call_owner, NULL, address}) : 0;
    if (id) lh_set_ref(loop, id, false);
    lua_pushinteger(L, id);
    return 1;
}

static int release(lua_State *L) {
    lh_loop *loop = lh_get(L);
    if (loop) lh_clear(loop, lua_tointeger(L, 1));
    return 0;
}

int luaopen_loophost_luasocket(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, OWNERS);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_pushvalue(L, -1);
    lua_setmetatable(L, -2); // it is its own metatable
    push_module_chunk(L, "loophost.luasocket");
    lua_pushcfunction(L, hold);
    lua_pushcfunction(L, release);
    lua_call(L, 2, 1);
    return 1;
}
