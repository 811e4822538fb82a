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
        if (promise->scoped && promise->role == ROLE_FORWARD && !promise->member) {
            promise_enlist(rt, L, index, promise);
            if (promise->member) task_set_idle(rt, promise->member, true);
            promise_catch_up(rt, L, index, promise);
        }
        if (promise->state == PENDING) ask_again(rt, L, top + 1, lua_touserdata(L, -1), depth + 1);
    }
    lua_settop(L, top);
}

void promise_ask_again(Runtime *rt, lua_State *L, int index, Promise *promise) {
    ask_again(rt, L, index, promise, 0);
}

// The promise has come to ask, so those that were built on it before do too.
static void spread_asking(Runtime *rt, lua_State *L, int index, Promise *promise, int depth) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int top = lua_gettop(L);
    promise->has_waiter = promise->is_shared = false;
    for (lua_Integer at = 0; (at = promise_next_waiter(L, index, promise, at));
         lua_settop(L, top)) {
        if (waiter_is_spent(L)) continue;
        promise_count_waiter(promise);
        if (((const Promise *)lua_touserdata(L, -1))->role == ROLE_ELEMENT)
            lua_getiuservalue(L, -1, SLOT_ROLE);
        int outer_index = lua_gettop(L);
        Promise *outer = lua_touserdata(L, outer_index);
        if (outer->role >= ROLE_ALL) {
            links_add(rt, L, SHELF_REQUESTS, outer_index, index);
        } else if (outer->role == ROLE_FORWARD) {
            lua_pushvalue(L, index);
            lua_setiuservalue(L, outer_index, SLOT_ROLE);
        } else if (outer->role != ROLE_TIMEOUT) {
            continue;
        }
        if (outer->asks || depth == MOST_WRAPPERS) continue;
        outer->asks = true;
        spread_asking(rt, L, outer_index, outer, depth + 1);
    }
}

void promise_ask_through(Runtime *rt, lua_State *L, int index, Promise *promise, int other) {
    promise->asks = true;
    lua_pushvalue(L, other);
    lua_setiuservalue(L, index, SLOT_ROLE);
    spread_asking(rt, L, index, promise, 0);
}
