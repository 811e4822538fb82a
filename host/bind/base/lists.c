// Makes the lists that the library returns, and checks those that scripts pass: see lists.h.
#include "bind/base/lists.h"

#include "bind/base/arguments.h"

#include <string.h>

#define MOST_ELEMENTS 50000000

void list_push_new(Runtime *rt, lua_State *L, int length) {
    lua_createtable(L, length, 0);
    shelf_set_metatable(rt, L, SHELF_LIST_META);
}

// A list with holes has its least length as the upvalue, and grows from there.
static int index_list(lua_State *L) {
    if (!lua_istable(L, 1) || lua_type(L, 2) != LUA_TSTRING || strcmp(lua_tostring(L, 2), "n") != 0)
        return 0;
    lua_Integer length = lua_tointeger(L, lua_upvalueindex(1));
    if (!length) length = (lua_Integer)lua_rawlen(L, 1);
    while (lua_rawgeti(L, 1, length + 1) != LUA_TNIL) {
        lua_pop(L, 1);
        length++;
    }
    lua_pushinteger(L, length);
    return 1;
}

static void push_list_metatable(lua_State *L, lua_Integer length) {
    lua_createtable(L, 0, 1);
    lua_pushinteger(L, length);
    lua_pushcclosure(L, index_list, 1);
    lua_setfield(L, -2, "__index");
}

void list_store(Runtime *rt, lua_State *L, int list, lua_Integer place, lua_Integer length) {
    if (UNLIKELY(lua_isnil(L, -1)) && lua_getmetatable(L, list)) {
        bool is_first_hole = lua_topointer(L, -1) == lua_topointer(rt->shelf, SHELF_LIST_META);
        lua_pop(L, 1);
        if (is_first_hole) {
            push_list_metatable(L, length);
            lua_setmetatable(L, list);
        }
    }
    lua_rawseti(L, list, place);
}

bool is_our_list(lua_State *L, int index) {
    int top = lua_gettop(L);
    bool is_ours = lua_istable(L, index) && luaL_getmetafield(L, index, "__index") != LUA_TNIL &&
                   lua_tocfunction(L, -1) == index_list;
    lua_settop(L, top);
    return is_ours;
}

// Whether the list has `length` keys, of which the last is `length`, as one with no other has.
static bool is_sequence(lua_State *L, lua_Integer length) {
    lua_pushnil(L);
    for (lua_Integer i = 0; i < length; i++) {
        if (!lua_next(L, 1)) return false;
        lua_pop(L, 1);
    }
    return lua_tointeger(L, -1) == length && !lua_next(L, 1);
}

// Such an element would be left out in silence.
static void refuse_other_keys(Runtime *rt, lua_State *L, lua_Integer last, const char *usage) {
    for (lua_pushnil(L); lua_next(L, 1);) {
        lua_pop(L, 1);
        bool is_place = lua_isinteger(L, -1);
        if (is_place ? (lua_Unsigned)lua_tointeger(L, -1) - 1 < (lua_Unsigned)last
                     : lua_topointer(L, -1) == lua_topointer(rt->shelf, SHELF_N))
            continue;
        const char *key = luaL_tolstring(L, -1, NULL);
        luaL_argerror(
            L, 1,
            lua_pushfstring(
                L, "the key '%s' is not part of the list; write %s, and set n if it has holes", key,
                usage));
    }
}

int check_list(Runtime *rt, lua_State *L, const char *usage) {
    if (!lua_istable(L, 1)) raise_bad_argument(L, 1, "list", usage);
    int top = lua_gettop(L);
    bool is_object = lua_getmetatable(L, 1);
    lua_Unsigned border = is_object ? 0 : lua_rawlen(L, 1);
    if (LIKELY(border && border <= MOST_ELEMENTS) && is_sequence(L, (lua_Integer)border))
        return (int)border;
    lua_settop(L, top);
    shelf_push(rt, L, SHELF_N);
    bool has_n = lua_rawget(L, 1) != LUA_TNIL;
    if (!has_n && is_object && is_our_list(L, 1))
        lua_getfield(L, 1, "n");
    else if (!has_n)
        lua_len(L, 1);
    int is_integer;
    lua_Integer length = lua_tointegerx(L, -1, &is_integer);
    luaL_argcheck(L, is_integer && length >= 0, 1, "its field n must be a whole number, 0 or more");
    luaL_argcheck(L, length <= MOST_ELEMENTS, 1, "a list may have 50,000,000 elements at most");
    // An object may have fields of its own, and `n` says where a list ends.
    if (!is_object || !length) refuse_other_keys(rt, L, has_n ? LUA_MAXINTEGER : length, usage);
    lua_settop(L, top);
    return (int)length;
}

void lists_open(Runtime *rt, lua_State *L) {
    push_list_metatable(L, 0);
    shelf_set(rt, L, SHELF_LIST_META);
    lua_pushliteral(L, "n");
    shelf_set(rt, L, SHELF_N);
}
