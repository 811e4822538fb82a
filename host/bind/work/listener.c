// Makes, calls and removes listeners, and finds a duplicate: see listener.h.
#include "bind/work/listener.h"

#include "bind/base/traceback.h"
#include "bind/work/starter.h"
#include "bind/work/uncaught.h"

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
    bool is_bound = starter_is_tracked(rt);
    Listener *listener = lua_newuserdatauv(L, sizeof *listener, is_bound ? LISTENER_BOUND : slots);
    *listener = (Listener){
        .scope = rt->scope, .serial = ++rt->listeners_made, .origin = origin, .is_bound = is_bound};
    if (is_bound) {
        starter_push_bound(rt, L, function);
        lua_setiuservalue(L, -2, LISTENER_BOUND);
    }
    lua_pushvalue(L, function);
    lua_setiuservalue(L, -2, LISTENER_FUNCTION);
    if (!is_base_root(rt, rt->scope)) add_to_scope(rt, L, lua_gettop(L));
    return listener;
}

// For a table of listeners by scope. Pushes its old count, and returns the new one.
static lua_Integer add_to_count(lua_State *L, int table, int change) {
    lua_rawgeti(L, table, 1);
    lua_Integer count = lua_tointeger(L, -1) + change;
    lua_pushinteger(L, count);
    lua_rawseti(L, table, 1);
    return count;
}

// Pops a listener into the table of listeners by scope.
static void add_by_scope(lua_State *L, int table) {
    const Scope *scope = ((const Listener *)lua_touserdata(L, -1))->scope;
    bool is_new = lua_rawgetp(L, table, scope) == LUA_TNIL;
    lua_pushvalue(L, -2);
    lua_rawsetp(L, table, scope);
    add_to_count(L, table, is_new);
    lua_pop(L, 3);
}

void listener_join(lua_State *L, int index, int set) {
    int function = lua_gettop(L) + 1, entry = function + 1;
    lua_getiuservalue(L, index, LISTENER_FUNCTION);
    lua_pushvalue(L, function);
    int type = lua_rawget(L, set);
    if (type == LUA_TUSERDATA) {
        lua_createtable(L, 1, 2);
        lua_pushvalue(L, function);
        type = lua_rawget(L, set); // as a finalizer may have left it
        if (type == LUA_TUSERDATA) add_by_scope(L, entry + 1);
        lua_replace(L, entry);
    }
    if (((const Listener *)lua_touserdata(L, index))->scope) {
        lua_settop(L, type == LUA_TNIL ? function : entry);
        lua_pushvalue(L, index);
        if (type != LUA_TNIL) add_by_scope(L, entry);
        lua_rawset(L, set);
        lua_pushvalue(L, set);
        lua_setiuservalue(L, index, LISTENER_SET);
    }
    lua_settop(L, function - 1);
}

// Takes the listener at `index`, which was of `scope`, out of the set on top.
static void leave_set(lua_State *L, int index, const Scope *scope) {
    int set = lua_gettop(L);
    lua_getiuservalue(L, index, LISTENER_FUNCTION);
    lua_pushvalue(L, -1);
    int type = lua_rawget(L, set);
    if (type == LUA_TUSERDATA && lua_rawequal(L, -1, index)) {
        lua_pop(L, 1);
        lua_pushnil(L);
        lua_rawset(L, set);
    } else if (type == LUA_TTABLE && lua_rawgetp(L, -1, scope) && lua_rawequal(L, -1, index)) {
        bool is_last = add_to_count(L, set + 2, -1) == 0;
        lua_settop(L, is_last ? set + 1 : set + 2);
        lua_pushnil(L);
        if (is_last)
            lua_rawset(L, set);
        else
            lua_rawsetp(L, -2, scope);
    }
    lua_settop(L, set);
}

void listener_remove(lua_State *L, int index) {
    Listener *listener = lua_touserdata(L, index);
    const Scope *scope = listener->scope;
    if (!scope) return;
    listener->scope = NULL;
    if (lua_getiuservalue(L, index, LISTENER_SET) == LUA_TTABLE) leave_set(L, index, scope);
    lua_pop(L, 1);
    for (int slot = LISTENER_FUNCTION; slot <= LISTENER_BOUND; slot++) clear_slot(L, index, slot);
}

void listener_unscope(Runtime *rt, lua_State *L, int index) {
    Listener *listener = lua_touserdata(L, index);
    Scope *root = &listener->scope->loop->root;
    if (listener->scope == root) return;
    lua_getiuservalue(L, index, LISTENER_SCOPE);
    lua_getiuservalue(L, -1, SCOPE_LISTENERS);
    lua_pushvalue(L, index);
    lua_pushnil(L);
    lua_rawset(L, -3);
    lua_pop(L, 2);
    listener->scope = root;
    scope_push(rt, L, root);
    lua_setiuservalue(L, index, LISTENER_SCOPE);
}

void listeners_cancel(lua_State *L, int index) {
    if (lua_getiuservalue(L, index, SCOPE_LISTENERS) == LUA_TTABLE) {
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) listener_remove(L, lua_gettop(L) - 1);
        clear_slot(L, index, SCOPE_LISTENERS);
    }
    lua_pop(L, 1);
}

void listener_call(Runtime *rt, lua_State *L, int index, int first, int count, bool reports) {
    luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments");
    const Listener *listener = lua_touserdata(L, index);
    lua_getiuservalue(L, index, listener->is_bound ? LISTENER_BOUND : LISTENER_FUNCTION);
    lua_getiuservalue(L, index, LISTENER_SCOPE);
    Scope *scope = scope_ref(rt, L);
    if (listener->once) listener_remove(L, index);
    for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
    bool succeeded = scope_call(rt, L, scope, count, 0);
    if (!succeeded) scope_push(rt, L, scope);
    scope_unref(rt, scope);
    if (succeeded) return;
    if (reports) {
        report_uncaught_in(rt, L);
        return;
    }
    lua_pop(L, 1);
    raise_failure(L, false);
}
