#include "bind/lib/async.h"

#include "bind/base/arguments.h"
#include "bind/promise/await.h"

static int coroutine_running(lua_State *L) {
    const Runtime *rt = runtime_push(L);
    Activation *activation = own_activation(rt, L);
    if (activation && !rt->closed) activation->promise->exposed = true;
    lua_pushboolean(L, lua_pushthread(L));
    return 2;
}

static int async(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "async(function() ... end)");
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, call_async_function, 2);
    return 1;
}

void async_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"async", async}, {"await", await_value}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);

    // Scripts get the same results from this coroutine.running, and we learn what they have seen.
    int top = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, "coroutine") == LUA_TTABLE &&
        lua_getfield(L, -1, "running") == LUA_TFUNCTION && lua_iscfunction(L, -1)) {
        lua_pushcfunction(L, coroutine_running);
        lua_setfield(L, -3, "running");
    }
    lua_settop(L, top);
}
