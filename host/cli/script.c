#include "cli/script.h"

#include <lauxlib.h>
#include <string.h>

#include "port/cli_process.h"

// Lua does not check precompiled chunks, and a damaged one can crash it.
#define TEXT_ONLY "t"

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

void script_add_hint(lua_State *L) {
    if (!strstr(lua_tostring(L, -1), "<name> expected near 'then'")) return;
    lua_pushliteral(L, "\nhint: `then` is a keyword of Lua; write promise:andThen(fn)");
    lua_concat(L, 2);
}

int script_push(lua_State *L, const Options *options) {
    int chunks = 0;
    for (const char **code = options->code; *code; code++) {
        int status = luaL_loadbufferx(L, *code, strlen(*code), "=(command line)", TEXT_ONLY);
        if (status != LUA_OK) return status;
        if (chunks++) lua_pushcclosure(L, call_both, 2);
    }
    const char *script = options->argv[options->script];
    if (chunks && !script) return LUA_OK;

    if (script && strcmp(script, "-") == 0) script = NULL;
    if (script) search_beside(L, script);
    int status = luaL_loadfilex(L, script, TEXT_ONLY);
    if (status != LUA_OK) return status;
    if (chunks) lua_pushcclosure(L, call_both, 2);

    luaL_checkstack(L, options->argc, "too many arguments for the script");
    for (int i = options->script + 1; i < options->argc; i++) lua_pushstring(L, options->argv[i]);
    return LUA_OK;
}
