// Keeps each owner's open defers in a list, the newest first: see defers.h.
#include "bind/promise/defers.h"

#include "bind/base/traceback.h"
#include "bind/work/uncaught.h"

// Pops the owner and its newest defer, or nil.
static void set_newest(Runtime *rt, lua_State *L) {
    Promise *promise = lua_touserdata(L, -2);
    bool has_defers = !lua_isnil(L, -1);
    shelf_push(rt, L, SHELF_DEFERS);
    lua_insert(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    if (promise) function_state(promise)->has_defers = has_defers;
}

static int push_newest(Runtime *rt, lua_State *L, int owner) {
    shelf_push(rt, L, SHELF_DEFERS);
    lua_pushvalue(L, owner);
    int type = lua_rawget(L, -2);
    lua_remove(L, -2);
    return type;
}

void defer_push_new(Runtime *rt, lua_State *L, int function) {
    int *line = lua_newuserdatauv(L, sizeof *line, DEFER_SLOTS);
    shelf_set_metatable(rt, L, SHELF_DEFER_META);
    lua_pushvalue(L, function);
    lua_setiuservalue(L, -2, DEFER_FUNCTION);
    *line = traceback_push_source(L);
    lua_setiuservalue(L, -2, DEFER_PLACE);
    rt->has_deferred = true;
}

void defer_link(Runtime *rt, lua_State *L, int index) {
    push_newest(rt, L, lua_gettop(L));
    lua_setiuservalue(L, index, DEFER_OLDER);
    lua_pushvalue(L, -1);
    lua_pushvalue(L, index);
    set_newest(rt, L);
    lua_setiuservalue(L, index, DEFER_OWNER);
}

void defer_unlink(Runtime *rt, lua_State *L, int index) {
    int owner = lua_gettop(L) + 1, newer = owner + 1;
    if (lua_getiuservalue(L, index, DEFER_OWNER) != LUA_TNIL) {
        push_newest(rt, L, owner);
        if (lua_rawequal(L, newer, index)) {
            lua_pop(L, 1);
            lua_getiuservalue(L, index, DEFER_OLDER);
            set_newest(rt, L);
        } else {
            while (lua_getiuservalue(L, newer, DEFER_OLDER), !lua_rawequal(L, -1, index))
                lua_replace(L, newer);
            lua_getiuservalue(L, index, DEFER_OLDER);
            lua_setiuservalue(L, newer, DEFER_OLDER);
        }
        clear_slot(L, index, DEFER_OWNER);
        clear_slot(L, index, DEFER_OLDER);
    }
    lua_settop(L, owner - 1);
}

const char *defer_push_place(lua_State *L, int index) {
    lua_getiuservalue(L, index, DEFER_PLACE);
    lua_pushfstring(L, "%s:%d", luaL_optstring(L, -1, "?"), *(const int *)lua_touserdata(L, index));
    lua_remove(L, -2);
    return lua_tostring(L, -1);
}

void defers_abandon(Runtime *rt, lua_State *L, int count) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int owner = lua_gettop(L), defer = owner + 1;
    for (; push_newest(rt, L, owner) != LUA_TNIL; lua_settop(L, owner)) {
        defer_unlink(rt, L, defer);
        int result = owner - count;
        while (result < owner && !lua_rawequal(L, result, defer)) result++;
        if (result < owner || lua_getiuservalue(L, defer, DEFER_FUNCTION) == LUA_TNIL) continue;
        lua_pushfstring(L, "%s: this clean-up never ran; write local _ <close> = defer(fn)",
                        defer_push_place(L, defer));
        lua_pushnil(L);
        report_uncaught(rt, L);
    }
    lua_settop(L, owner - 1);
}
