#include "bind/promise/asking.h"

#include "bind/base/links.h"
#include "bind/promise/loans.h"

static void ask_again(Runtime *rt, lua_State *L, int index, Promise *promise, int depth) {
    if (!promise->asks || promise->is_shared || promise->state != PENDING ||
        promise->role == ROLE_IN_LINE || depth > MOST_WRAPPERS)
        return;
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (promise->role == ROLE_ASIDE) {
        lua_getiuservalue(L, index, SLOT_SECOND);
        lua_pushcfunction(L, ((const Lender *)lua_touserdata(L, -1))->type->ask);
        lua_insert(L, -2);
        lua_pushvalue(L, index);
        promise->role = ROLE_NONE;
        lua_call(L, 2, 0);
        promise_catch_up(rt, L, index, promise);
    } else if (promise->role >= ROLE_ALL) {
        lua_Integer count = links_push(rt, L, SHELF_REQUESTS, index);
        for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
            lua_rawgeti(L, top + 1, i);
            ask_again(rt, L, top + 2, lua_touserdata(L, -1), depth + 1);
        }
    } else if (promise_push_wrapped(L, index, promise)) {
        ask_again(rt, L, top + 1, lua_touserdata(L, -1), depth + 1);
    }
    lua_settop(L, top);
}

void promise_ask_again(Runtime *rt, lua_State *L, int index, Promise *promise) {
    ask_again(rt, L, index, promise, 0);
}
