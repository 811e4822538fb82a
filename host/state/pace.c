#include "state/pace.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <string.h>

enum { ROOM_KB = 8 << 10, FILES_IN_ROOM = 64 };

#if LUA_VERSION_NUM >= 505
#define STEP_OF_KB(kb) ((size_t)(kb) << 10)
#else
#define STEP_OF_KB(kb) (kb)
#endif

// The upvalues are Lua's own function, which has none, and a box whose user value is the block.
#define ORIGINAL lua_upvalueindex(1)
#define BOX lua_upvalueindex(2)

static bool has_room(lua_State *L) {
    bool has_block = lua_getiuservalue(L, BOX, 1) != LUA_TNIL;
    lua_pop(L, 1);
    return has_block;
}

// It is not while it is stopped, or inside a finalizer.
static bool is_collecting(lua_State *L) { return lua_gc(L, LUA_GCISRUNNING) == 1; }

static bool is_tuning(const char *option) {
    static const char *const options[] = {"incremental", "generational", "setpause", "param"};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (strcmp(option, options[i]) == 0) return true;
    return false;
}

// A script that sets the collector's pace gets exactly what it asks for.
static int collect_garbage(lua_State *L) {
    const char *option = luaL_optstring(L, 1, "");
    if (is_tuning(option) && has_room(L) && is_collecting(L)) {
        lua_pushnil(L);
        lua_setiuservalue(L, BOX, 1);
        lua_gc(L, LUA_GCCOLLECT);
    }
    int count = lua_tocfunction(L, ORIGINAL)(L);
    if (strcmp(option, "count") == 0 && lua_isnumber(L, -1) && has_room(L))
        lua_pushnumber(L, lua_tonumber(L, -1) - ROOM_KB);
    return count;
}

// Scripts leave files for the collector to close, so each takes a share of the room, or they would
// run out of descriptors where plain Lua does not. Beside a large heap the room adds little.
static int open_file(lua_State *L) {
    if (has_room(L) && is_collecting(L) && lua_gc(L, LUA_GCCOUNT) < 4 * ROOM_KB)
        lua_gc(L, LUA_GCSTEP, STEP_OF_KB(ROOM_KB / FILES_IN_ROOM));
    return lua_tocfunction(L, ORIGINAL)(L);
}

static void wrap_field(lua_State *L, int box, const char *name, lua_CFunction wrapper) {
    lua_getfield(L, -1, name);
    lua_pushvalue(L, box);
    lua_pushcclosure(L, wrapper, 2);
    lua_setfield(L, -2, name);
}

void pace_open(lua_State *L) {
    static const char *const openers[] = {"open", "lines", "popen", "tmpfile"};
    lua_newuserdatauv(L, 0, 1);
    int box = lua_gettop(L);
    lua_newuserdatauv(L, (size_t)ROOM_KB << 10, 0);
    lua_setiuservalue(L, box, 1);
    lua_pushglobaltable(L);
    wrap_field(L, box, "collectgarbage", collect_garbage);
    lua_getglobal(L, "io");
    for (size_t i = 0; i < sizeof openers / sizeof *openers; i++)
        wrap_field(L, box, openers[i], open_file);
    lua_settop(L, box - 1);
}
