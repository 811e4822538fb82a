#include "bind/lib/standard.h"

#include "bind/promise/async.h"

bool push_standard_function(lua_State *L, const char *library, const char *name) {
    int top = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    bool is_found = lua_getfield(L, -1, library) == LUA_TTABLE &&
                    lua_getfield(L, -1, name) == LUA_TFUNCTION && lua_iscfunction(L, -1);
    if (is_found)
        lua_remove(L, -3);
    else
        lua_settop(L, top);
    return is_found;
}

// Scripts get the same results from this, and we learn which coroutines they have seen.
static int coroutine_running(lua_State *L) {
    const Runtime *rt = runtime_push(L);
    Activation *activation = own_activation(rt, L);
    if (activation && !rt->closed) activation->promise->exposed = true;
    lua_pushboolean(L, lua_pushthread(L));
    return 2;
}

// Calls Lua's own with the thread on top, which is popped, and the first `count` arguments.
static void set_hook_of(Runtime *rt, lua_State *L, int count) {
    lua_State *thread = lua_tothread(L, -1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, -2);
    for (int i = 1; i <= count; i++) lua_pushvalue(L, i);
    lua_call(L, count + 1, 0);
    if (!lua_gethook(thread)) watchdog_relax(rt, thread);
}

// Not if the script has made the coroutine itself.
static bool is_the_loops(const Runtime *rt, const lua_State *L) {
    const Activation *activation = rt->activation;
    return L == rt->main || own_activation(rt, L) ||
           (activation && !activation->thread && activation->from == L);
}

// A script is one thread to its author. So a hook that it sets for itself, as a coverage tool or a
// debugger does, goes to its callbacks and async functions too.
static int set_hook(lua_State *L) {
    if (lua_gettop(L) > 4) lua_settop(L, 4);
    int count = lua_gettop(L);
    Runtime *rt = runtime_push(L);
    lua_pop(L, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    if (!rt || rt->closed || lua_isthread(L, 1) || !is_the_loops(rt, L)) {
        lua_insert(L, 1);
        lua_call(L, count, 0);
        return 0;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    set_hook_of(rt, L, count);
    // They are listed first, as a finalizer may add one meanwhile.
    lua_newtable(L);
    lua_Integer threads = 0;
    shelf_push(rt, L, SHELF_COROUTINES);
    for (lua_pushnil(L); lua_next(L, -2); lua_rawseti(L, -4, ++threads)) lua_copy(L, -2, -1);
    for (; threads > 0; threads--) {
        lua_rawgeti(L, -2, threads);
        set_hook_of(rt, L, count);
    }
    return 0;
}

void standard_open(Runtime *rt, lua_State *L) {
    int top = lua_gettop(L);
    if (push_standard_function(L, "coroutine", "running")) {
        lua_pushcfunction(L, coroutine_running);
        lua_setfield(L, -3, "running");
    }
    if (push_standard_function(L, "debug", "sethook")) {
        if (lua_tocfunction(L, -1) == set_hook) { // of an earlier loop
            lua_getupvalue(L, -1, 1);
            lua_remove(L, -2);
        }
        lua_pushvalue(L, -1);
        lua_pushcclosure(L, set_hook, 1);
        lua_setfield(L, -3, "sethook");
        if (lua_getfield(L, -2, "gethook") == LUA_TFUNCTION) {
            pack_values(L, 2);
            shelf_set(rt, L, SHELF_DEBUG_HOOKS);
        }
    }
    lua_settop(L, top);
}
