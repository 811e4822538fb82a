#include "bind/promise/wants.h"

#include "bind/base/links.h"

// A clean-up may wait very many times.
static void forget_settled(Runtime *rt, lua_State *L, int shield) {
    for (lua_Integer i = links_push(rt, L, SHELF_WAITS, shield); i > 0; i--) {
        lua_rawgeti(L, -1, i);
        bool is_pending = ((const Promise *)lua_touserdata(L, -1))->state == PENDING;
        lua_pop(L, 1);
        if (is_pending) break;
        lua_pushnil(L);
        lua_rawseti(L, -2, i);
    }
    lua_pop(L, 1);
}

void wants_note(Runtime *rt, lua_State *L, const Scope *scope, int index) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    for (scope = scope->shield; scope; scope = scope->parent->shield) {
        if (!scope->is_shield || !scope->anchor) continue;
        rt->has_wants = true;
        if (scope->parent->lingers) scope_request_review(rt, scope->parent);
        scope_push(rt, L, scope);
        forget_settled(rt, L, lua_gettop(L));
        links_add(rt, L, SHELF_WAITS, lua_gettop(L), index);
        lua_pop(L, 1);
    }
}
