#include "bind/base/links.h"

lua_Integer links_push(Runtime *rt, lua_State *L, ShelfSlot kind, int from) {
    lua_pushvalue(L, from);
    lua_xmove(L, rt->shelf, 1);
    lua_rawget(rt->shelf, (int)kind);
    lua_xmove(rt->shelf, L, 1);
    return (lua_Integer)lua_rawlen(L, -1);
}

// Pops the list.
static void set_list(Runtime *rt, lua_State *L, ShelfSlot kind, int from) {
    shelf_push(rt, L, kind);
    lua_pushvalue(L, from);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 2);
}

lua_Integer links_take(Runtime *rt, lua_State *L, ShelfSlot kind, int from) {
    lua_Integer length = links_push(rt, L, kind, from);
    if (length) {
        lua_pushnil(L);
        set_list(rt, L, kind, from);
    }
    return length;
}

void links_add(Runtime *rt, lua_State *L, ShelfSlot kind, int from, int to) {
    if (!links_push(rt, L, kind, from)) {
        lua_pop(L, 1);
        lua_createtable(L, 2, 0);
        lua_pushvalue(L, -1);
        set_list(rt, L, kind, from);
    }
    lua_pushvalue(L, to);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}
