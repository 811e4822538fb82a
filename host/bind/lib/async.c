// async and await, as scripts see them.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/promise/await.h"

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
    lua_getfield(L, -1, "await");
    shelf_set(rt, L, SHELF_AWAIT);
}
