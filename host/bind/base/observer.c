#include "bind/base/observer.h"

#include "bind/base/runtime.h"

#include <string.h>

#define MOST_ORIGINS 0xffffff // tasks and promises keep 24 bits
#define LIBRARY "=loophost."  // how the names of our own Lua files start

Origin origin_find(Runtime *rt, lua_State *L) {
    observer_flush(rt, L); // a long callback must not pile notes up
    lua_Debug call;
    int level = 0;
    do {
        if (!lua_getstack(L, ++level, &call)) return 0;
        lua_getinfo(L, "Sl", &call);
    } while (call.currentline < 0 || strncmp(call.source, LIBRARY, strlen(LIBRARY)) == 0);

    luaL_checkstack(L, 4, NULL);
    shelf_push(rt, L, SHELF_ORIGINS);
    // The short name of a file may be cut, and a trace must find the source.
    lua_pushfstring(L, "%s:%d", *call.source == '@' ? call.source + 1 : call.short_src,
                    call.currentline);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, -3) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_Integer next = (lua_Integer)lua_rawlen(L, -2) + 1;
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, next);
        lua_pushvalue(L, -1);
        lua_pushinteger(L, next);
        lua_rawset(L, -4);
        lua_pushinteger(L, next);
    }
    lua_Integer origin = lua_tointeger(L, -1);
    lua_pop(L, 3);
    return origin <= MOST_ORIGINS ? (Origin)origin : 0;
}

void origin_push(Runtime *rt, lua_State *L, Origin origin) {
    lua_rawgeti(rt->shelf, SHELF_ORIGINS, origin);
    lua_xmove(rt->shelf, L, 1);
}
