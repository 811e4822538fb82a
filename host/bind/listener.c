#include "bind/listener.h"

#include "bind/scope.h"

// A scope knows its listeners only weakly, so that one whose target is gone can be collected.
static void add_to_scope(Runtime *rt, lua_State *L, int index) {
    scope_push(rt, L, rt->scope);
    if (lua_getiuservalue(L, -1, SCOPE_LISTENERS) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        shelf_set_metatable(rt, L, SHELF_WEAK_KEYS_META);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, -3, SCOPE_LISTENERS);
    }
    lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_setiuservalue(L, index, LISTENER_SCOPE);
}

Listener *listener_new(Runtime *rt, lua_State *L, int function, int slots) {
    Origin origin = origin_here(rt, L);
    Listener *listener = lua_newuserdatauv(L, sizeof *listener, slots);
    *listener = (Listener){.scope = rt->scope, .serial = ++rt->listeners_made, .origin = origin};
    lua_pushvalue(L, function);
    lua_setiuservalue(L, -2, LISTENER_FUNCTION);
    if (!is_base_root(rt, rt->scope)) add_to_scope(rt, L, lua_gettop(L));
    return listener;
}

void listener_remove(lua_State *L, int index) {
    Listener *listener = lua_touserdata(L, index);
    if (!listener->scope) return;
    listener->scope = NULL;
    if (lua_getiuservalue(L, index, LISTENER_SET) == LUA_TTABLE) {
        lua_getiuservalue(L, index, LISTENER_FUNCTION);
        lua_pushnil(L);
        lua_rawset(L, -3);
    }
    lua_pop(L, 1);
    for (int slot = LISTENER_FUNCTION; slot <= LISTENER_CHANGES; slot++) clear_slot(L, index, slot);
}

void listeners_cancel(lua_State *L, int index) {
    if (lua_getiuservalue(L, index, SCOPE_LISTENERS) == LUA_TTABLE) {
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) listener_remove(L, lua_gettop(L) - 1);
        clear_slot(L, index, SCOPE_LISTENERS);
    }
    lua_pop(L, 1);
}

Scope *listener_hold_scope(Runtime *rt, lua_State *L, int index) {
    lua_getiuservalue(L, index, LISTENER_SCOPE);
    Scope *scope = scope_hold(rt, L, -1);
    lua_pop(L, 1);
    return scope;
}

bool listener_call(Runtime *rt, lua_State *L, int index, int first, int count) {
    luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments");
    const Listener *listener = lua_touserdata(L, index);
    lua_getiuservalue(L, index, LISTENER_FUNCTION);
    Scope *scope = listener_hold_scope(rt, L, index);
    if (listener->once) listener_remove(L, index);
    for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
    bool succeeded = scope_call(rt, L, scope, count, 0);
    scope_release(rt, scope);
    return succeeded;
}
