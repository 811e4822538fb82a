#include "io/values.h"

#include "io/files.h"

#include <stdio.h>
#include <string.h>

static int error_tostring(lua_State *L) {
    lua_getfield(L, 1, "message");
    return 1;
}

static void set_error_metatable(lua_State *L, bool nonfatal) {
    const char *name = nonfatal ? "loophost.nonfatal" : "loophost.error";
    if (luaL_getmetatable(L, name) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_createtable(L, 0, 4);
        lua_pushcfunction(L, error_tostring);
        lua_setfield(L, -2, "__tostring");
        // The loop keeps the metamethods that let its own errors stand in for a string.
        lua_getfield(L, LUA_REGISTRYINDEX, "loophost.textlike");
        for (lua_pushnil(L); lua_next(L, -2);) lua_setfield(L, -4, lua_tostring(L, -2));
        lua_pop(L, 1);
        if (nonfatal) {
            lua_pushboolean(L, true);
            lua_setfield(L, -2, "__nonfatal");
        }
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, name);
    }
    lua_setmetatable(L, -2);
}

void make_nonfatal(lua_State *L) { set_error_metatable(L, true); }

void wrap_error(lua_State *L, const char *code) {
    lua_createtable(L, 0, 2);
    lua_insert(L, -2);
    lua_setfield(L, -2, "message");
    lua_pushstring(L, code);
    lua_setfield(L, -2, "code");
    set_error_metatable(L, false);
}

void describe_system_error(char message[SYSTEM_ERROR_SIZE], int error, const char *what,
                           const char *subject) {
    char name[48], text[128];
    bool unknown_host = error == UV_EAI_NONAME || error == UV_EAI_NODATA;
    const char *code = unknown_host ? "ENOTFOUND" : uv_err_name_r(error, name, sizeof name);
    uv_strerror_r(error, text, sizeof text);
    snprintf(message, SYSTEM_ERROR_SIZE, subject ? "%s: %s, %s '%s'" : "%s: %s, %s", code, text,
             what, subject);
}

void push_system_error(lua_State *L, int error, const char *what, const char *subject) {
    char message[SYSTEM_ERROR_SIZE];
    describe_system_error(message, error, what, NULL);
    lua_pushfstring(L, subject ? "%s '%s'" : "%s", message, subject);
    message[strcspn(message, ":")] = '\0';
    wrap_error(L, message);
}

void site_find(lua_State *L, Site *site) {
    enum { MOST_LEVELS = 3 }; // it may have been called through pcall or scope:run
    lua_Debug call;
    for (int level = 1; level <= MOST_LEVELS && lua_getstack(L, level, &call); level++) {
        lua_getinfo(L, "Sl", &call);
        if (call.currentline <= 0) continue;
        memcpy(site->source, call.short_src, sizeof site->source);
        site->line = call.currentline;
        return;
    }
}

void site_add_to_error(lua_State *L, const Site *site) {
    if (!site->line) return;
    lua_getfield(L, -1, "message");
    lua_pushfstring(L, SITE_FORMAT, lua_tostring(L, -1), site->source, site->line);
    lua_setfield(L, -3, "message");
    lua_pop(L, 1);
}

static const char *type_name(FileType type) {
    switch (type) {
    case TYPE_REGULAR: return "file";
    case TYPE_DIRECTORY: return "directory";
    case TYPE_LINK: return "link";
    case TYPE_FIFO: return "fifo";
    case TYPE_SOCKET: return "socket";
    default: return "device";
    }
}

static void set_integer(lua_State *L, const char *name, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, name);
}

void push_stat(lua_State *L, const uv_stat_t *status) {
    lua_createtable(L, 0, 6);
    lua_pushstring(L, type_name(file_type(status->st_mode)));
    lua_setfield(L, -2, "type");
    set_integer(L, "size", status->st_size);
    set_integer(L, "mode", status->st_mode & 07777);
    set_integer(L, "dev", status->st_dev);
    set_integer(L, "ino", status->st_ino);
    lua_pushnumber(L, (double)status->st_mtim.tv_sec * 1e3 + (double)status->st_mtim.tv_nsec / 1e6);
    lua_setfield(L, -2, "mtimeMs");
}

void check_no_more(lua_State *L, int count) {
    for (int arg = count + 1; arg <= lua_gettop(L); arg++) {
        luaL_argcheck(L, !lua_isfunction(L, arg), arg,
                      "it takes no callback: await the promise that it returns, or use :andThen");
        bool is_index = arg == 2 && lua_isinteger(L, arg);
        luaL_argcheck(L, lua_isnil(L, arg) || is_index, arg, "it takes no such argument or option");
    }
}

const char *check_text(lua_State *L, int arg) {
    size_t size;
    const char *text = luaL_checklstring(L, arg, &size);
    luaL_argcheck(L, strlen(text) == size, arg, "contains a zero byte");
    return text;
}

void check_options(lua_State *L, int arg, const char *const names[]) {
    if (lua_isnil(L, arg)) return;
    if (lua_isfunction(L, arg)) check_no_more(L, arg - 1);
    luaL_checktype(L, arg, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, arg); lua_pop(L, 2)) {
        const char *key = luaL_tolstring(L, -2, NULL);
        const char *const *name = names;
        while (*name && strcmp(*name, key) != 0) name++;
        if (!*name) luaL_argerror(L, arg, lua_pushfstring(L, "unknown option '%s'", key));
    }
}

bool get_option(lua_State *L, int arg, const char *name, int type) {
    if (lua_isnil(L, arg))
        lua_pushnil(L);
    else
        lua_getfield(L, arg, name);
    if (lua_isnil(L, -1)) return false;
    if (lua_type(L, -1) != type) {
        const char *expected = lua_typename(L, type);
        luaL_argerror(L, arg, lua_pushfstring(L, "option '%s' must be a %s", name, expected));
    }
    return true;
}

IoJob **object_test(lua_State *L, int index, const ObjectClass *class) {
    if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
    lua_rawgetp(L, LUA_REGISTRYINDEX, class);
    bool is = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    return is ? lua_touserdata(L, index) : NULL;
}

static IoJob **check_slot(lua_State *L, const ObjectClass *class) {
    if (!object_is(L, class)) {
        const char *format = "expected a %s; call its methods with ':', not '.'";
        luaL_argerror(L, 1, lua_pushfstring(L, format, class->name));
    }
    return lua_touserdata(L, 1);
}

// Metamethods have the class as their first upvalue.
static IoJob **metamethod_self(lua_State *L) {
    return check_slot(L, lua_touserdata(L, lua_upvalueindex(1)));
}

static int object_gc(lua_State *L) {
    IoJob **slot = metamethod_self(L);
    IoJob *job = *slot;
    if (!job) return 0;
    *slot = NULL;
    if (job->type->collect) job->type->collect(job);
    job_unref(job);
    return 0;
}

static int object_index(lua_State *L) {
    metamethod_self(L);
    lua_settop(L, 2);
    lua_pushvalue(L, 2);
    if (lua_gettable(L, lua_upvalueindex(2)) != LUA_TNIL) return 1;
    lua_getiuservalue(L, 1, 1);
    lua_pushvalue(L, 2);
    lua_gettable(L, -2);
    return 1;
}

static void push_metatable(lua_State *L, const ObjectClass *class) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, class) != LUA_TNIL) return;
    lua_pop(L, 1);
    lua_createtable(L, 0, 5);
    lua_pushstring(L, class->name);
    lua_setfield(L, -2, "__name");
    lua_pushboolean(L, false); // so that no script can take away __gc
    lua_setfield(L, -2, "__metatable");
    lua_pushcfunction(L, class->close);
    lua_setfield(L, -2, "__close");
    lua_pushlightuserdata(L, (void *)class);
    lua_pushcclosure(L, object_gc, 1);
    lua_setfield(L, -2, "__gc");

    if (class->has_fields) lua_pushlightuserdata(L, (void *)class);
    lua_newtable(L);
    luaL_setfuncs(L, class->methods, 0);
    if (class->has_fields) lua_pushcclosure(L, object_index, 2);
    lua_setfield(L, -2, "__index");
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, class);
}

IoJob **object_new(lua_State *L, const ObjectClass *class) {
    IoJob **slot = lua_newuserdatauv(L, sizeof(IoJob *), 1);
    *slot = NULL;
    push_metatable(L, class);
    lua_setmetatable(L, -2);
    return slot;
}

void *object_check(lua_State *L, const ObjectClass *class) {
    IoJob **slot = check_slot(L, class);
    luaL_argcheck(L, *slot, 1, "already collected");
    return *slot;
}
