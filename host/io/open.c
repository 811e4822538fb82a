// lh_open_io, and the modules that it lets scripts require.
#include "io/open.h"

#include "io/backend.h"
#include "io/scripts.h"

void io_preload(lua_State *L) {
    static const luaL_Reg modules[] = {{"loophost.fs", luaopen_loophost_fs},
                                       {"loophost.net", luaopen_loophost_net},
                                       {"loophost.process", luaopen_loophost_process},
                                       {"loophost.worker", luaopen_loophost_worker},
                                       {"loophost.http", luaopen_loophost_http},
                                       {"loophost.luasocket", luaopen_loophost_luasocket},
                                       {NULL, NULL}};
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(L, modules, 0);
    lua_pop(L, 1);
}

static int open_modules(lua_State *L) {
    backend_push(L);
    Backend *io = lua_touserdata(L, -1);
    io_preload(L);
    io->has_host = true;
    return 0;
}

bool lh_open_io(lh_loop *loop) {
    lua_State *L = lh_state(loop);
    if (!L || !lua_checkstack(L, 2)) return false;
    lua_pushcfunction(L, open_modules);
    if (lua_pcall(L, 0, 0, 0) == LUA_OK) return true;
    lua_pop(L, 1);
    return false;
}
