#include "bind/promise/hurry.h"

#include "bind/base/links.h"
#include "bind/promise/cancel.h"
#include "bind/promise/line.h"

// A search from the shields that hold the cancel up, through what each waits for.
typedef struct Search {
    Runtime *rt;
    lua_State *L;
    int ahead, passed, current; // on the stack: a list, a set, and a shield or a promise
} Search;

// Pops what to look at.
static void add(const Search *search) {
    lua_rawseti(search->L, search->ahead, (lua_Integer)lua_rawlen(search->L, search->ahead) + 1);
}

// Pops a list, or nil.
static void add_promises(const Search *search) {
    lua_State *L = search->L;
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, -1); i > 0; i--) {
        if (lua_rawgeti(L, -1, i) == LUA_TUSERDATA)
            add(search);
        else
            lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

// False if they have all ended.
static bool add_newest_callee(const Search *search) {
    lua_State *L = search->L;
    for (lua_Integer i = links_push(search->rt, L, SHELF_WAITS, search->current); i > 0; i--) {
        lua_rawgeti(L, -1, i);
        if (((const Promise *)lua_touserdata(L, -1))->state == PENDING) {
            add(search);
            return true;
        }
        lua_pop(L, 1);
        lua_pushnil(L);
        lua_rawseti(L, -2, i);
    }
    return false;
}

// False if the group's scope has ended already.
static bool enter_group(const Search *search) {
    lua_State *L = search->L;
    lua_getiuservalue(L, search->current, SLOT_SECOND);
    const Scope *scope = lua_touserdata(L, -1);
    if (!scope || !scope->lingers) return false;
    scope_cancel_at(search->rt, L, lua_gettop(L));
    if (scope->lingers) scope_list_shields(search->rt, L, scope, search->ahead);
    return scope->lingers;
}

// Returns whether it has taken a step.
static bool visit_promise(const Search *search, Promise *promise) {
    Runtime *rt = search->rt;
    lua_State *L = search->L;
    if (promise->state != PENDING) return false;
    if (promise->role == ROLE_IN_LINE) {
        lua_getiuservalue(L, search->current, SLOT_ROLE);
        lua_getiuservalue(L, -1, LINE_HOLDERS);
        add_promises(search);
        return false;
    }
    if (!promise->doomed || add_newest_callee(search)) return false;
    if (promise->role == ROLE_GROUP && enter_group(search)) return false;
    const Scope *shield = awaited_shield(rt, L, promise);
    if (!shield) return promise_unwind_now(rt, L, search->current, promise);
    scope_push(rt, L, shield);
    add(search);
    return false;
}

static bool is_first_visit(const Search *search) {
    lua_State *L = search->L;
    lua_pushvalue(L, search->current);
    if (lua_rawget(L, search->passed) != LUA_TNIL) return false;
    lua_pushvalue(L, search->current);
    lua_pushboolean(L, true);
    lua_rawset(L, search->passed);
    return true;
}

void scope_hurry(Runtime *rt, lua_State *L, Scope *scope) {
    int top = lua_gettop(L);
    const Search search = {rt, L, top + 1, top + 2, top + 3};
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    lua_newtable(L);
    lua_newtable(L);
    if (scope->lingers) scope_list_shields(rt, L, outermost_lingering(scope), search.ahead);
    bool has_stepped = false;
    for (lua_Integer count; !has_stepped && (count = (lua_Integer)lua_rawlen(L, search.ahead));
         lua_settop(L, search.passed)) {
        lua_rawgeti(L, search.ahead, count);
        lua_pushnil(L);
        lua_rawseti(L, search.ahead, count);
        if (!is_first_visit(&search)) continue;
        Promise *promise = to_promise(rt, L, search.current);
        if (promise) {
            has_stepped = visit_promise(&search, promise);
        } else {
            links_push(rt, L, SHELF_WAITS, search.current);
            add_promises(&search);
        }
    }
    if (has_stepped) scope_request_review(rt, scope);
    lua_settop(L, top);
}
