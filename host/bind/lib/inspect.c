// loophost.tasks and loophost.traceback.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/census.h"

static int tasks(lua_State *L) {
    enum { LIST = 1, PROMISE, ENTRY };
    Runtime *rt = runtime_of(L);
    lua_settop(L, 0);
    lua_Integer count = census_push(rt, L, current_loop(rt));
    for (lua_Integer i = 1; i <= count; i++, lua_settop(L, LIST)) {
        lua_rawgeti(L, LIST, i);
        Promise *promise = lua_touserdata(L, PROMISE);
        lua_createtable(L, 0, 3);
        lua_getiuservalue(L, PROMISE, SLOT_SCOPE);
        scope_to_shown(L);
        lua_setfield(L, ENTRY, "scope");
        census_push_place(L, promise);
        if (lua_isnil(L, -1)) lua_pushliteral(L, "?");
        lua_setfield(L, ENTRY, "where");
        lua_getiuservalue(L, PROMISE, SLOT_ROLE); // keeps the coroutine, whatever a finalizer does
        if (async_thread(promise))
            traceback_push(L, async_thread(promise), 1);
        else
            lua_pushnil(L);
        traceback_to_text(L);
        lua_setfield(L, ENTRY, "traceback");
        lua_settop(L, ENTRY);
        lua_rawseti(L, LIST, i);
    }
    return 1;
}

// For a rejected promise, or as the message handler of xpcall.
static int traceback(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_settop(L, 1);
    const Promise *promise = to_promise(rt, L, 1);
    luaL_argcheck(L, !promise || promise->state == REJECTED, 1,
                  "the promise has not been rejected");
    lua_pushcfunction(L, failure_to_text);
    if (promise) {
        promise_peek_failure(L, 1);
    } else {
        lua_pushvalue(L, 1);
        traceback_push_raised(L);
    }
    lua_call(L, 2, 2);
    lua_pushstring(L, lua_rawlen(L, -1) ? "\n" : "");
    lua_insert(L, -2);
    lua_concat(L, 3);
    return 1;
}

void inspect_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"tasks", tasks}, {"traceback", traceback}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
