#include "cli/views.h"

#include <lauxlib.h>
#include <string.h>

#include "cli/report.h"
#include "cli/rerun.h"
#include "port/cli_process.h"

#define VIEW_KEY "loophost.view" // in the registry: what views.start returned

static bool reads_script_from_input(const Options *options) {
    const char *script = options->argv[options->script];
    return script ? strcmp(script, "-") == 0 : !options->has_code;
}

void views_keep_input(const Options *options) {
    if (!options->has_view || !reads_script_from_input(options)) return;
    FILE *copy = temporary_file();
    if (!copy) return; // the page then goes without the source
    for (int byte; (byte = getchar()) != EOF;) putc(byte, copy);
    rewind(copy);
    input_replace(copy);
}

static int is_terminal(lua_State *L) {
    lua_pushboolean(L, stream_is_terminal((int)luaL_checkinteger(L, 1)));
    return 1;
}

static void push_call(lua_State *L, const Options *options) {
    luaL_newlib(L, ((luaL_Reg[]){{"isTerminal", is_terminal}, {NULL, NULL}}));
    if (options->given[OPTION_COMPARE] || options->given[OPTION_EXPLORE])
        reruns_open(L, reads_script_from_input(options));
    for (int i = 0; i < OPTION_COUNT; i++) {
        lua_pushstring(L, options->given[i]);
        lua_setfield(L, -2, options_spelling((OptionName)i));
    }
    lua_newtable(L);
    for (const Prelude *prelude = options->preludes; prelude->value; prelude++) {
        if (prelude->is_module) continue;
        lua_pushstring(L, prelude->value);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    }
    lua_setfield(L, -2, "code");
    lua_pushstring(L, reads_script_from_input(options) ? "stdin" : options->argv[options->script]);
    lua_setfield(L, -2, "script");
}

// Calls views[name](call, the value on top), and keeps the result if that is a view.
static int start_view(lua_State *L, const Options *options, const char *name) {
    if (!options->has_view) return VIEWS_RUN_SCRIPT;
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "loophost.views");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, name);
    push_call(L, options);
    if (top) lua_pushvalue(L, top);
    lua_call(L, top ? 2 : 1, 1);
    int status = lua_isinteger(L, -1) ? (int)lua_tointeger(L, -1) : VIEWS_RUN_SCRIPT;
    if (status == VIEWS_RUN_SCRIPT) lua_setfield(L, LUA_REGISTRYINDEX, VIEW_KEY);
    lua_settop(L, top);
    return status;
}

int views_start(lua_State *L, const Options *options) { return start_view(L, options, "start"); }

void views_refuse_script(lua_State *L, const Options *options) { start_view(L, options, "refuse"); }

// the signal's name or NULL, the exit status
static int finish_view(lua_State *L) {
    if (lua_getfield(L, LUA_REGISTRYINDEX, VIEW_KEY) != LUA_TTABLE) return 0;
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, VIEW_KEY);
    lua_getfield(L, -1, "finish");
    lua_pushstring(L, lua_touserdata(L, 1));
    lua_pushvalue(L, 2);
    lua_call(L, 2, 0);
    return 0;
}

bool views_finish(lua_State *L, const char *signal, int status) {
    if (!lua_checkstack(L, 3)) return false;
    lua_pushcfunction(L, finish_view);
    lua_pushlightuserdata(L, (void *)signal);
    lua_pushinteger(L, status);
    if (lua_pcall(L, 2, 0, 0) == LUA_OK) return true;
    report_message(lua_isstring(L, -1) ? lua_tostring(L, -1) : "the view failed");
    lua_pop(L, 1);
    return false;
}
