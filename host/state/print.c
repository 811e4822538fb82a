#include "state/print.h"

#include "port/state_output.h"

#include <lauxlib.h>
#include <stdbool.h>

#define ORIGINAL lua_upvalueindex(1) // Lua's own function, which has no upvalues
#define STDOUT lua_upvalueindex(2)
#define STDERR lua_upvalueindex(3)

#define DEFAULT_OUTPUT "_IO_output" // where in the registry io.output keeps its file

static int print(lua_State *L) {
    int count = lua_gettop(L);
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (int i = 1; i <= count; i++) {
        if (i > 1) luaL_addchar(&line, '\t');
        luaL_tolstring(L, i, NULL);
        luaL_addvalue(&line);
    }
    luaL_addchar(&line, '\n');

    const char *text = luaL_buffaddr(&line);
    size_t size = luaL_bufflen(&line);
    output_lock(stdout);
    fflush(stdout);
    size_t written = output_write(stdout, text, size);
    if (written < size) { // stdio meets the same failure, and remembers it for the exit status
        fwrite(text + written, 1, size - written, stdout);
        fflush(stdout);
    }
    output_unlock(stdout);
    return 0;
}

// Calls Lua's function, which writes the values from `first` on to `stream`.
static int write_whole(lua_State *L, const luaL_Stream *stream, int first) {
    bool locks = stream == lua_touserdata(L, STDOUT) || stream == lua_touserdata(L, STDERR);
    // A wrong argument raises, which must not happen under the lock.
    for (int i = lua_gettop(L); locks && i >= first; i--) locks = lua_isstring(L, i);
    if (locks) output_lock(stream->f);
    int count = lua_tocfunction(L, ORIGINAL)(L);
    if (locks) output_unlock(stream->f);
    return count;
}

static int io_write(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, DEFAULT_OUTPUT);
    const luaL_Stream *stream = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return write_whole(L, stream, 1);
}

static int file_write(lua_State *L) { return write_whole(L, lua_touserdata(L, 1), 2); }

// Replaces the `write` of the table on top.
static void wrap_write(lua_State *L, int io, lua_CFunction wrapper) {
    lua_getfield(L, -1, "write");
    lua_getfield(L, io, "stdout");
    lua_getfield(L, io, "stderr");
    lua_pushcclosure(L, wrapper, 3);
    lua_setfield(L, -2, "write");
}

void print_open(lua_State *L) {
    lua_register(L, "print", print);
    lua_getglobal(L, "io");
    int io = lua_gettop(L);
    wrap_write(L, io, io_write);
    luaL_getmetatable(L, LUA_FILEHANDLE);
    lua_getfield(L, -1, "__index");
    wrap_write(L, io, file_write);
    lua_settop(L, io - 1);
}
