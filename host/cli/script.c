#include "cli/script.h"

#include <lauxlib.h>
#include <string.h>

#include "port/cli_process.h"

// Lua does not check precompiled chunks, and a damaged one can crash it.
#define TEXT_ONLY "t"

#define JAVASCRIPT_HINT                                                                            \
    "loophost runs Lua, not JavaScript; write function() ... end for () => { ... }, print for "    \
    "console.log, and p:andThen(fn) for p.then(fn)"

enum { LONGEST_PATH = 4096 };

void script_set_arg(lua_State *L, const Options *options) {
    int zero = options->script < options->argc ? options->script : 0;
    lua_createtable(L, options->argc - zero, zero + 1);
    for (int i = 0; i < options->argc; i++) {
        lua_pushstring(L, options->argv[i]);
        lua_rawseti(L, -2, i - zero);
    }
    lua_setglobal(L, "arg");
}

// Pops a string, and puts it at the start of package[field].
static void prepend_search_path(lua_State *L, const char *field) {
    lua_getglobal(L, "package");
    lua_insert(L, -2);
    lua_getfield(L, -2, field);
    lua_concat(L, 2);
    lua_setfield(L, -2, field);
    lua_pop(L, 1);
}

// Links are followed, so a script linked into a bin folder still finds its modules.
static void search_beside(lua_State *L, const char *script) {
    char folder[LONGEST_PATH];
    if (!path_real_folder(script, folder, sizeof folder)) return;
    lua_pushfstring(L, "%s" LUA_DIRSEP "?.lua;%s" LUA_DIRSEP "?" LUA_DIRSEP "init.lua;", folder,
                    folder);
    prepend_search_path(L, "path");
    lua_pushfstring(L, "%s" LUA_DIRSEP "?%s;", folder, C_MODULE_ENDING);
    prepend_search_path(L, "cpath");
}

static int finish_both(lua_State *L, int status, lua_KContext second_has_run) {
    if (second_has_run) return 0;
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, 0, true, finish_both);
    return finish_both(L, status, true);
}

// Calls one upvalue, and then the other with the arguments. Either may await.
static int call_both(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_callk(L, 0, 0, false, finish_both);
    return finish_both(L, LUA_OK, false);
}

// Adds a line to the message on top.
static void add_hint(lua_State *L, const char *hint) {
    lua_pushfstring(L, "\nhint: %s", hint);
    lua_concat(L, 2);
}

void script_add_hint(lua_State *L) {
    if (strstr(lua_tostring(L, -1), "<name> expected near 'then'"))
        add_hint(L, "`then` is a keyword of Lua; write promise:andThen(fn)");
}

static bool is_javascript(const char *script) {
    static const char *const endings[] = {".js", ".mjs", ".cjs", ".ts"};
    const char *ending = strrchr(script, '.');
    for (size_t i = 0; ending && i < sizeof endings / sizeof *endings; i++)
        if (strcmp(ending, endings[i]) == 0) return true;
    return false;
}

// The -l whose value is the upvalue. As in lua5.4, the global for "name-v2" is "name".
static int require_into_global(lua_State *L) {
    const char *value = lua_touserdata(L, lua_upvalueindex(1)), *equals = strchr(value, '=');
    const char *global = lua_pushlstring(L, value, strcspn(value, equals ? "=" : "-"));
    lua_getglobal(L, "require");
    lua_pushstring(L, equals ? equals + 1 : value);
    lua_call(L, 1, 1);
    lua_setglobal(L, global);
    return 0;
}

int script_push_preludes(lua_State *L, const Options *options) {
    for (const Prelude *prelude = options->preludes; prelude->value; prelude++) {
        const char *value = prelude->value;
        if (prelude->is_module) {
            lua_pushlightuserdata(L, (void *)value);
            lua_pushcclosure(L, require_into_global, 1);
        } else {
            int status = luaL_loadbufferx(L, value, strlen(value), "=(command line)", TEXT_ONLY);
            if (status != LUA_OK) return status;
        }
        if (prelude != options->preludes) lua_pushcclosure(L, call_both, 2);
    }
    return LUA_OK;
}

int script_push(lua_State *L, const Options *options) {
    int status = script_push_preludes(L, options);
    const char *script = options->argv[options->script];
    if (status != LUA_OK || (options->has_code && !script)) return status;

    if (script && strcmp(script, "-") == 0) script = NULL;
    if (script) search_beside(L, script);
    status = luaL_loadfilex(L, script, TEXT_ONLY);
    if (status == LUA_ERRSYNTAX && script && is_javascript(script)) add_hint(L, JAVASCRIPT_HINT);
    if (status != LUA_OK) return status;
    if (options->preludes->value) lua_pushcclosure(L, call_both, 2);

    luaL_checkstack(L, options->argc, "too many arguments for the script");
    for (int i = options->script + 1; i < options->argc; i++) lua_pushstring(L, options->argv[i]);
    return LUA_OK;
}
