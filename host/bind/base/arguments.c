#include "bind/base/arguments.h"

#include <stdlib.h>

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
