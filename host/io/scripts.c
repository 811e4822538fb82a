// Loads the Lua files that sources.mk lists for the I/O.
#include "io/scripts.h"

#include <lauxlib.h>
#include <string.h>

// Runs the file of the module whose name is at index 1, and returns its value.
static int run_module(lua_State *L) {
    const char *module = luaL_checkstring(L, 1);
    const EmbeddedFile *file = embedded_io_files;
    while (file->module && strcmp(file->module, module) != 0) file++;
    luaL_argcheck(L, file->module, 1, "no such module");
    if (luaL_loadbuffer(L, (const char *)file->source, file->size, file->chunk_name)) lua_error(L);
    lua_call(L, 0, 1);
    return 1;
}

int scripts_serve(lua_State *L) {
    luaL_requiref(L, "loophost.serve", run_module, false);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
}

int luaopen_loophost_luasocket(lua_State *L) { return run_module(L); }
