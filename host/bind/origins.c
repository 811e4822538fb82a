// Numbers the lines that schedule work, so that a job carries four bytes instead of a string.
#include "bind/tracer.h"

Origin origin_find(Runtime *rt, lua_State *L) {
    lua_Debug frame;
    int level = 0;
    do {
        if (!lua_getstack(L, ++level, &frame)) return 0;
        lua_getinfo(L, "Sl", &frame);
    } while (frame.currentline < 0);

    luaL_checkstack(L, 4, NULL);
    shelf_push(rt, L, SHELF_ORIGINS);
    lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, -3) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_Integer origin = (lua_Integer)lua_rawlen(L, -2) + 1;
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, origin);
        lua_pushvalue(L, -1);
        lua_pushinteger(L, origin);
        lua_rawset(L, -4);
        lua_pushinteger(L, origin);
    }
    Origin origin = (Origin)lua_tointeger(L, -1);
    lua_pop(L, 3);
    return origin;
}

void origin_push(Runtime *rt, lua_State *L, Origin origin) {
    lua_rawgeti(rt->shelf, SHELF_ORIGINS, origin);
    lua_xmove(rt->shelf, L, 1);
}
