// loophost.observe: a proxy that records the changes to a table.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/work/changes.h"

#define USAGE "loophost.observe(t, fn)"

// The upvalues of a proxy's metamethods, after the runtime.
#define OBSERVED lua_upvalueindex(2)
#define OBSERVER lua_upvalueindex(3)
#define FIELD(number) lua_upvalueindex(4 + (number)) // the keys of a change

static int assign(lua_State *L) {
    enum { KEY = 2, NEW, OLD };
    Runtime *rt = runtime_of(L);
    lua_settop(L, NEW);
    lua_pushvalue(L, KEY);
    look_up_quietly(rt, L, OBSERVED);
    lua_pushvalue(L, KEY);
    lua_pushvalue(L, NEW);
    lua_settable(L, OBSERVED);

    lua_createtable(L, 0, 3);
    for (int index = KEY; index <= OLD; index++) {
        lua_pushvalue(L, FIELD(index - KEY));
        lua_pushvalue(L, index);
        lua_rawset(L, -3);
    }
    Listener *observer = lua_touserdata(L, OBSERVER);
    if (listener_is_live(observer)) change_record(rt, L, OBSERVER, observer);
    return 0;
}

static int length(lua_State *L) {
    lua_len(L, OBSERVED);
    return 1;
}

static int next_pair(lua_State *L) {
    lua_settop(L, 2);
    return lua_next(L, lua_upvalueindex(1)) ? 2 : 0;
}

static int pairs(lua_State *L) {
    bool has_own = luaL_getmetafield(L, OBSERVED, "__pairs") != LUA_TNIL;
    lua_pushvalue(L, OBSERVED);
    if (has_own) {
        lua_call(L, 1, 3);
        return 3;
    }
    lua_pushcclosure(L, next_pair, 1);
    return 1;
}

static int disconnect(lua_State *L) {
    listener_remove(L, lua_upvalueindex(1));
    return 0;
}

static int observe(lua_State *L) {
    static const luaL_Reg metamethods[] = {
        {"__newindex", assign}, {"__len", length}, {"__pairs", pairs}, {NULL, NULL}};
    enum { TABLE = 1, FUNCTION, LISTENER, PROXY };
    Runtime *rt = runtime_of(L);
    if (!lua_istable(L, TABLE)) raise_bad_argument(L, TABLE, "table", USAGE);
    check_callable(L, FUNCTION, USAGE);
    lua_settop(L, FUNCTION);
    listener_new(rt, L, FUNCTION, LISTENER_CHANGES);

    lua_newtable(L);
    lua_createtable(L, 0, 4);
    lua_pushvalue(L, TABLE);
    lua_setfield(L, -2, "__index");
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, TABLE);
    lua_pushvalue(L, LISTENER);
    lua_pushliteral(L, "key");
    lua_pushliteral(L, "new");
    lua_pushliteral(L, "old");
    luaL_setfuncs(L, metamethods, 6);
    lua_setmetatable(L, PROXY);
    lua_pushvalue(L, LISTENER);
    lua_pushcclosure(L, disconnect, 1);
    return 2;
}

void observe_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"observe", observe}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
