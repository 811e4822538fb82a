// Checks the arguments of scripts, and words the errors: see arguments.h.
#include "bind/base/arguments.h"

#include <stdlib.h>
#include <string.h>

bool has_call_metamethod(lua_State *L, int index) {
    if (luaL_getmetafield(L, index, "__call") == LUA_TNIL) return false;
    lua_pop(L, 1);
    return true;
}

static const char *type_name(lua_State *L, int index) {
    if (luaL_getmetafield(L, index, "__name") == LUA_TSTRING) return lua_tostring(L, -1);
    return luaL_typename(L, index);
}

void raise_bad_argument(lua_State *L, int index, const char *expected, const char *usage) {
    const char *got = type_name(L, index);
    luaL_argerror(L, index,
                  lua_pushfstring(L, "%s expected, got %s; write %s", expected, got, usage));
    abort();
}

void raise_bad_self(lua_State *L, const char *expected, const char *usage) {
    luaL_error(L, "%s expected as self, got %s; write %s, with a colon", expected, type_name(L, 1),
               usage);
    abort();
}

void *check_self(Runtime *rt, lua_State *L, ShelfSlot slot, const char *expected,
                 const char *usage) {
    void *self = runtime_to_object(rt, L, 1, slot);
    if (!self) raise_bad_self(L, expected, usage);
    return self;
}

void push_time(lua_State *L, const Clock *clock, Time time) {
    if (clock->kind == REAL_CLOCK)
        lua_pushnumber(L, clock_show(clock, time));
    else
        lua_pushinteger(L, (time - clock->epoch) / MILLISECOND);
}

void check_option_names(lua_State *L, int index, const char *const names[], const char *usage) {
    if (lua_isnoneornil(L, index)) return;
    if (!lua_istable(L, index)) raise_bad_argument(L, index, "table", usage);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        const char *const *name = names;
        while (*name && strcmp(*name, key) != 0) name++;
        if (!*name)
            luaL_error(L, "unknown option '%s'; write %s", luaL_tolstring(L, -2, NULL), usage);
    }
}

int push_option(lua_State *L, int index, const char *name) {
    if (lua_istable(L, index)) return lua_getfield(L, index, name);
    lua_pushnil(L);
    return LUA_TNIL;
}

lua_Integer check_count(lua_State *L, int index, lua_Integer least, const char *usage) {
    if (lua_type(L, index) != LUA_TNUMBER) raise_bad_argument(L, index, "number", usage);
    if (lua_tonumber(L, index) >= (lua_Number)LUA_MAXINTEGER) return LUA_MAXINTEGER;
    int is_integer;
    lua_Integer count = lua_tointegerx(L, index, &is_integer);
    if (!is_integer || count < least)
        luaL_argerror(
            L, index,
            lua_pushfstring(L, "a whole number of %I or more expected; write %s", least, usage));
    return count;
}
