// Makes the library's error values, and turns any error into text: see errors.h.
#include "bind/base/errors.h"

#include "bind/base/traceback.h"

#define MOST_SHOWN_FIELDS 8

static int push_raw_field(lua_State *L, int index, const char *name) {
    lua_pushstring(L, name);
    return lua_rawget(L, index);
}

// __tostring: "CODE: message", and for Promise.any the first of its reasons.
static int error_to_string(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    push_raw_field(L, 1, "code");
    push_raw_field(L, 1, "message");
    const char *code = luaL_tolstring(L, 2, NULL);
    lua_pushfstring(L, "%s: %s", code, luaL_tolstring(L, 3, NULL));
    if (push_raw_field(L, 1, "errors") == LUA_TTABLE && lua_rawgeti(L, -1, 1) != LUA_TNIL)
        lua_pushfstring(L, "%s; the first with: %s", lua_tostring(L, 6),
                        luaL_tolstring(L, -1, NULL));
    else
        lua_settop(L, 6);
    return 1;
}

// __concat, so that an error joins a text as a string would.
static int join_error(lua_State *L) {
    for (int i = 1; i <= 2; i++) {
        if (lua_istable(L, i))
            luaL_tolstring(L, i, NULL);
        else
            lua_pushvalue(L, i);
    }
    lua_concat(L, 2);
    return 1;
}

// The upvalue is a function of the string library.
static int call_on_text(lua_State *L) {
    luaL_checkany(L, 1);
    luaL_tolstring(L, 1, NULL);
    lua_replace(L, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

// Lua code expects an error to be a string, so err:match(...) means tostring(err):match(...).
static int find_string_method(lua_State *L) {
    lua_settop(L, 2);
    lua_pushliteral(L, "");
    if (luaL_getmetafield(L, -1, "__index") != LUA_TTABLE) return 0;
    lua_pushvalue(L, 2);
    if (lua_rawget(L, -2) != LUA_TFUNCTION) return 0;
    lua_pushcclosure(L, call_on_text, 1);
    return 1;
}

void push_error(Runtime *rt, lua_State *L, const char *code, const char *message) {
    lua_createtable(L, 0, 2);
    lua_pushstring(L, code);
    lua_setfield(L, -2, "code");
    lua_pushstring(L, message);
    lua_setfield(L, -2, "message");
    shelf_set_metatable(rt, L, SHELF_ERROR_META);
}

bool is_cancellation(Runtime *rt, lua_State *L, int index) {
    return lua_istable(L, index) &&
           lua_topointer(L, index) == lua_topointer(rt->shelf, SHELF_CANCELLATION);
}

// Lua keeps one copy of so short a string.
bool is_no_memory(Runtime *rt, lua_State *L, int index) {
    return lua_topointer(L, index) == lua_topointer(rt->shelf, SHELF_NO_MEMORY);
}

// Lua makes these strings outside any protected call. If memory ran out there, the error would go
// to the main thread, past every frame of ours. A short string that exists needs no memory.
static void keep_lua_messages(Runtime *rt, lua_State *L) {
    static const char *const messages[] = {"cannot resume dead coroutine",
                                           "cannot resume non-suspended coroutine",
                                           "C stack overflow", "error in error handling"};
    int count = sizeof messages / sizeof *messages;
    for (int i = 0; i < count; i++) lua_pushstring(L, messages[i]);
    pack_values(L, count);
    shelf_set(rt, L, SHELF_LUA_MESSAGES);
}

void errors_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__tostring", error_to_string},
                                           {"__concat", join_error},
                                           {"__index", find_string_method},
                                           {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_ERROR_META, "Error", NULL, metamethods);
    // The errors of I/O have a text of their own, and take the other metamethods from here.
    lua_newtable(L);
    luaL_setfuncs(L, metamethods + 1, 0);
    lua_setfield(L, LUA_REGISTRYINDEX, "loophost.textlike");
    push_error(rt, L, "ECANCELED", "the work was cancelled");
    shelf_set(rt, L, SHELF_CANCELLATION);
    // Made now, because reporting an error must not allocate.
    lua_pushliteral(L, "__nonfatal");
    shelf_set(rt, L, SHELF_NONFATAL);
    lua_pushliteral(L, NO_MEMORY);
    shelf_set(rt, L, SHELF_NO_MEMORY);
    keep_lua_messages(rt, L);
}

// An address says nothing, so a table that has no text of its own is shown by its first fields.
static int fields_to_text(lua_State *L) {
    enum { TABLE = 1, TEXT, KEY, VALUE };
    lua_settop(L, TABLE);
    lua_pushliteral(L, "a table {");
    lua_pushnil(L);
    for (int count = 0; lua_next(L, TABLE); count++) {
        const char *key = luaL_tolstring(L, KEY, NULL), *value = luaL_tolstring(L, VALUE, NULL);
        lua_pushfstring(L, count < MOST_SHOWN_FIELDS ? "%s%s %s = %s" : "%s%s ...",
                        lua_tostring(L, TEXT), count ? "," : "", key, value);
        lua_replace(L, TEXT);
        if (count == MOST_SHOWN_FIELDS) break;
        lua_settop(L, KEY);
    }
    lua_pushfstring(L, "%s }", lua_tostring(L, TEXT));
    return 1;
}

static int value_to_text(lua_State *L) {
    if (lua_istable(L, 1) && luaL_getmetafield(L, 1, "__tostring") == LUA_TNIL)
        return push_raw_field(L, 1, "message") == LUA_TSTRING ? 1 : fields_to_text(L);
    luaL_tolstring(L, 1, NULL);
    return 1;
}

int failure_to_text(lua_State *L) {
    lua_pushcfunction(L, value_to_text);
    lua_pushvalue(L, 1);
    int status = lua_pcall(L, 1, 1, 0);
    if (status != LUA_OK && status != LUA_ERRMEM)
        lua_pushfstring(L, "(a %s value whose __tostring failed)", luaL_typename(L, 1));
    int message = lua_gettop(L);
    // An error that stands for another, as a worker's does, brings that one's traceback.
    if (!lua_istable(L, 1) || push_raw_field(L, 1, "traceback") != LUA_TSTRING) {
        lua_settop(L, message);
        lua_pushvalue(L, 2);
        traceback_to_text(L);
    }
    return 2;
}

void traceback_add_failure(lua_State *L) {
    int traceback = lua_gettop(L) - 2;
    lua_pushcfunction(L, failure_to_text);
    lua_pushvalue(L, traceback + 1);
    lua_pushnil(L);
    lua_call(L, 2, 1);
    lua_pushfstring(L, "%s\nalso failed: %s%s", luaL_optstring(L, traceback, ""),
                    lua_tostring(L, -1), luaL_optstring(L, traceback + 2, ""));
    lua_replace(L, traceback);
    lua_settop(L, traceback);
}

bool is_nonfatal(Runtime *rt, lua_State *L, int index) {
    if (!lua_getmetatable(L, index)) return false;
    shelf_push(rt, L, SHELF_NONFATAL);
    bool is_marked = lua_rawget(L, -2) != LUA_TNIL;
    lua_pop(L, 2);
    return is_marked;
}
