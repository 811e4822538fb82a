// Charges the collector for each file that a script opens: see open_files.h.
#include "state/open_files.h"

#include <stddef.h>

// What a file counts as: 2 KiB, in the unit of LUA_GCSTEP.
#if LUA_VERSION_NUM >= 505
#define FILE_WEIGHT ((size_t)2048)
#else
#define FILE_WEIGHT 2
#endif

// The upvalue is Lua's own function, which has none.
static int open_file(lua_State *L) {
    if (lua_gc(L, LUA_GCISRUNNING) == 1) lua_gc(L, LUA_GCSTEP, FILE_WEIGHT);
    return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

void open_files_wrap(lua_State *L) {
    static const char *const openers[] = {"open", "lines", "popen", "tmpfile"};
    lua_getglobal(L, "io");
    for (size_t i = 0; i < sizeof openers / sizeof *openers; i++) {
        lua_getfield(L, -1, openers[i]);
        lua_pushcclosure(L, open_file, 1);
        lua_setfield(L, -2, openers[i]);
    }
    lua_pop(L, 1);
}
