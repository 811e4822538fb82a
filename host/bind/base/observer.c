// Finds and numbers the line of a script that schedules work: see observer.h.
#include "bind/base/observer.h"

#include "bind/base/runtime.h"
#include "bind/base/traceback.h"

#include <string.h>

#define MOST_ORIGINS 0x3ffff // a promise keeps 18 bits
#define LIBRARY "=loophost." // how the names of our own Lua files start

void observer_tell(Runtime *rt, Note note) {
    note.loop = current_loop(rt);
    // Finding the note's origin may have ended the trace.
    if (rt->observer) rt->observer->note(rt, &note);
}

const char *origin_file(const lua_Debug *function) {
    if (*function->what == 'C' || strncmp(function->source, LIBRARY, strlen(LIBRARY)) == 0)
        return NULL;
    // The short name of a file may be cut, and a trace must find the source.
    return *function->source == '@' ? function->source + 1 : function->short_src;
}

// The driver keeps its message handler at 1. The lines below it only led to loophost.run or to a
// scenario, and have no part in the job.
static bool is_driver(lua_State *L, const lua_Debug *call) {
    if (*call->what != 'C' || !lua_checkstack(L, 1) || !lua_getlocal(L, call, 1)) return false;
    bool matches = lua_tocfunction(L, -1) == traceback_handler;
    lua_pop(L, 1);
    return matches;
}

bool origin_find_call(lua_State *L, lua_Debug *call) {
    for (int level = 1; lua_getstack(L, level, call); level++) {
        lua_getinfo(L, "Sl", call);
        if (is_driver(L, call)) return false;
        if (call->currentline >= 0 && origin_file(call)) return true;
    }
    return false;
}

Origin origin_find(Runtime *rt, lua_State *L) {
    observer_flush(rt, L); // a long callback must not pile notes up
    luaL_checkstack(L, 4, NULL);
    lua_Debug call;
    if (!origin_find_call(L, &call)) return 0;

    shelf_push(rt, L, SHELF_ORIGINS);
    lua_pushfstring(L, "%s:%d", origin_file(&call), call.currentline);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, -3) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_Integer next = (lua_Integer)lua_rawlen(L, -2) + 1;
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, next);
        lua_pushvalue(L, -1);
        lua_pushinteger(L, next);
        lua_rawset(L, -4);
        lua_pushinteger(L, next);
    }
    lua_Integer origin = lua_tointeger(L, -1);
    lua_pop(L, 3);
    return origin <= MOST_ORIGINS ? (Origin)origin : 0;
}

void origin_push(Runtime *rt, lua_State *L, Origin origin) {
    lua_rawgeti(rt->shelf, SHELF_ORIGINS, origin);
    lua_xmove(rt->shelf, L, 1);
}
