// A weak link is a table with the promise as its one weak key. Only the promise refers to the
// link's *watch*, so the watch's finalizer tells when the promise is garbage.
#include "bind/promise/weak_link.h"

// User values of a watch.
enum { WATCH_PROMISE = 1, WATCH_LINK };

void weak_link_push(Runtime *rt, lua_State *L, int index, lua_CFunction on_garbage) {
    if (lua_getiuservalue(L, index, SLOT_SECOND) == LUA_TNIL) {
        lua_pop(L, 1);
        *(lua_CFunction *)lua_newuserdatauv(L, sizeof on_garbage, WATCH_LINK) = on_garbage;
        lua_pushvalue(L, index);
        lua_setiuservalue(L, -2, WATCH_PROMISE);
        lua_createtable(L, 0, 1);
        shelf_set_metatable(rt, L, SHELF_WEAK_KEYS_META);
        lua_pushvalue(L, index);
        lua_pushboolean(L, true);
        lua_rawset(L, -3);
        lua_setiuservalue(L, -2, WATCH_LINK);
        shelf_set_metatable(rt, L, SHELF_WATCH_META);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, index, SLOT_SECOND);
    }
    lua_getiuservalue(L, -1, WATCH_LINK);
    lua_remove(L, -2);
}

Promise *weak_link_follow(lua_State *L) {
    if (lua_istable(L, -1)) {
        lua_pushnil(L);
        if (lua_next(L, -2))
            lua_pop(L, 1);
        else
            lua_pushnil(L);
        lua_remove(L, -2);
    }
    return lua_touserdata(L, -1);
}

// The finalizer of a watch: calls its `on_garbage` with the promise.
static int collect_watch(lua_State *L) {
    lua_CFunction on_garbage = *(const lua_CFunction *)lua_touserdata(L, 1);
    lua_getiuservalue(L, 1, WATCH_PROMISE);
    lua_replace(L, 1);
    const Promise *promise = lua_touserdata(L, 1);
    // Another finalizer may have brought the promise back, and waited for it.
    bool is_garbage = promise->state == PENDING && promise->is_unwanted && !promise->is_doubted;
    return is_garbage && !promise_runtime(promise)->closed ? on_garbage(L) : 0;
}

void weak_links_open(Runtime *rt, lua_State *L) {
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, collect_watch);
    lua_setfield(L, -2, "__gc");
    shelf_set(rt, L, SHELF_WATCH_META);
}
