#include "bind/base/heap.h"

// The keys are a binary heap from place 1, and each value is at minus its key.

static lua_Integer key_at(lua_State *L, int table, lua_Integer place) {
    lua_rawgeti(L, table, place);
    lua_Integer key = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return key;
}

static void set_key(lua_State *L, int table, lua_Integer place, lua_Integer key) {
    lua_pushinteger(L, key);
    lua_rawseti(L, table, place);
}

void heap_add(lua_State *L, int table, lua_Integer count, lua_Integer key) {
    lua_rawseti(L, table, -key);
    lua_Integer place = count + 1;
    for (; place > 1 && key_at(L, table, place / 2) > key; place /= 2)
        set_key(L, table, place, key_at(L, table, place / 2));
    set_key(L, table, place, key);
}

lua_Integer heap_take(lua_State *L, int table, lua_Integer count) {
    lua_Integer least = key_at(L, table, 1), key = key_at(L, table, count), place = 1;
    for (lua_Integer child; (child = 2 * place) < count; place = child) {
        child += child + 1 < count && key_at(L, table, child + 1) < key_at(L, table, child);
        if (key < key_at(L, table, child)) break;
        set_key(L, table, place, key_at(L, table, child));
    }
    set_key(L, table, place, key);
    lua_rawgeti(L, table, -least);
    lua_pushnil(L);
    lua_rawseti(L, table, -least);
    return least;
}
