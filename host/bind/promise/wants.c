#include "bind/promise/wants.h"

#include "bind/base/links.h"

bool waits_push_newest(Runtime *rt, lua_State *L, int index) {
    for (lua_Integer i = links_push(rt, L, SHELF_WAITS, index); i > 0; i--) {
        lua_rawgeti(L, -1, i);
        if (((const Promise *)lua_touserdata(L, -1))->state == PENDING) return true;
        lua_pop(L, 1);
        lua_pushnil(L);
        lua_rawseti(L, -2, i);
    }
    return false;
}

void wants_note(Runtime *rt, lua_State *L, const Scope *scope, int index) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    for (scope = scope->shield; scope; scope = scope->parent->shield) {
        if (!scope->is_shield || !scope->anchor) continue;
        rt->has_wants = true;
        if (scope->parent->lingers) scope_request_review(rt, scope->parent);
        scope_push(rt, L, scope);
        int shield = lua_gettop(L);
        waits_push_newest(rt, L, shield); // to forget those that have settled: it may wait often
        lua_settop(L, shield);
        links_add(rt, L, SHELF_WAITS, shield, index);
        lua_pop(L, 1);
    }
}
