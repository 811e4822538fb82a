#include "bind/promise/census.h"

#include "bind/base/traceback.h"

#include <stdlib.h>

typedef struct Entry {
    uint32_t age; // in calls since, which stays right when their numbers wrap around
    lua_Integer place;
} Entry;

static int oldest_first(const void *a, const void *b) {
    uint32_t first = ((const Entry *)a)->age, second = ((const Entry *)b)->age;
    return (first < second) - (first > second);
}

lua_Integer census_push(Runtime *rt, lua_State *L, const Loop *loop) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int found = lua_gettop(L) + 1;
    lua_Integer count = 0;
    lua_newtable(L);
    shelf_push(rt, L, SHELF_COROUTINES);
    for (lua_pushnil(L); lua_next(L, found + 1); lua_settop(L, found + 2)) { // runs no finalizer
        const Promise *promise = async_push_of_thread(rt, L, lua_tothread(L, -2));
        if (promise && promise_scope(rt, promise)->loop == loop) lua_rawseti(L, found, ++count);
    }
    Entry *entries = lua_newuserdatauv(L, (size_t)count * sizeof *entries, 0);
    for (lua_Integer i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, found, i + 1);
        entries[i] =
            (Entry){rt->coroutines.calls - ((const Promise *)lua_touserdata(L, -1))->number, i + 1};
    }
    qsort(entries, (size_t)count, sizeof *entries, oldest_first);
    lua_createtable(L, (int)count, 0);
    for (lua_Integer i = 0; i < count; i++) {
        lua_rawgeti(L, found, entries[i].place);
        lua_rawseti(L, -2, i + 1);
    }
    lua_copy(L, -1, found);
    lua_settop(L, found);
    return count;
}

void census_push_place(lua_State *L, Promise *promise) {
    lua_State *thread = async_waiting_thread(promise);
    lua_Debug call;
    if (thread && find_script_line(thread, &call))
        lua_pushfstring(L, "%s:%d", call.short_src, call.currentline);
    else
        lua_pushnil(L);
}
