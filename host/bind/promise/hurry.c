#include "bind/promise/hurry.h"

#include "bind/base/links.h"
#include "bind/base/traceback.h"
#include "bind/promise/cancel.h"
#include "bind/promise/holders.h"
#include "bind/promise/wants.h"

// A search from the shields that hold the cancel up, through what each waits for.
typedef struct Search {
    Runtime *rt;
    lua_State *L;
    Scope *outermost;
    int ahead, passed, current; // on the stack: a list, a set, and a shield or a promise
} Search;

// Pops what to look at.
static void add(const Search *search) {
    lua_rawseti(search->L, search->ahead, (lua_Integer)lua_rawlen(search->L, search->ahead) + 1);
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

// Adds all that the value at `index` waits for.
static void add_awaited(const Search *search, int index) {
    lua_State *L = search->L;
    for (lua_Integer i = 1, last = links_push(search->rt, L, SHELF_WAITS, index); i <= last; i++) {
        lua_rawgeti(L, -1, i);
        add(search);
    }
}

// Makes the innermost callee the current promise; false if that has been looked at. Those on the
// way become callees of the first, so that the next search need not come all this way again.
static bool descend(const Search *search) {
    lua_State *L = search->L;
    int first = lua_gettop(L) + 1;
    lua_pushvalue(L, search->current);
    for (; waits_push_newest(search->rt, L, search->current); lua_settop(L, first)) {
        bool is_direct = lua_rawequal(L, first, search->current);
        lua_replace(L, search->current);
        if (!is_first_visit(search)) return false;
        if (!is_direct) links_add(search->rt, L, SHELF_WAITS, first, search->current);
    }
    return true;
}

// False if the group's scope has ended already.
static bool enter_group(const Search *search) {
    lua_State *L = search->L;
    lua_getiuservalue(L, search->current, SLOT_SECOND);
    Scope *scope = lua_touserdata(L, -1);
    if (!scope || !scope->lingers) return false;
    activation_check(search->rt, L);
    scope_ref_idly(scope);
    bool succeeded = scope_cancel(search->rt, L, scope);
    scope_unref_idle(search->rt, scope);
    if (!succeeded) raise_failure(L, false);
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
        int line = lua_gettop(L);
        holders_find(rt, L, search->outermost);
        add_awaited(search, line);
        return false;
    }
    if (!promise->doomed || !descend(search)) return false;
    promise = lua_touserdata(L, search->current);
    if (promise->role == ROLE_GROUP && enter_group(search)) return false;
    const Scope *shield = awaited_shield(rt, L, promise);
    if (!shield) return promise_unwind_now(rt, L, search->current, promise);
    scope_push(rt, L, shield);
    add(search);
    return false;
}

void scope_hurry(Runtime *rt, lua_State *L, Scope *scope) {
    int top = lua_gettop(L);
    const Search search = {rt, L, outermost_lingering(scope), top + 1, top + 2, top + 3};
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    lua_newtable(L);
    lua_newtable(L);
    scope_list_shields(rt, L, search.outermost, search.ahead);
    bool has_stepped = false;
    for (lua_Integer count; !has_stepped && (count = (lua_Integer)lua_rawlen(L, search.ahead));
         lua_settop(L, search.passed)) {
        lua_rawgeti(L, search.ahead, count);
        lua_pushnil(L);
        lua_rawseti(L, search.ahead, count);
        if (!is_first_visit(&search)) continue;
        Promise *promise = to_promise(rt, L, search.current);
        if (promise)
            has_stepped = visit_promise(&search, promise);
        else
            add_awaited(&search, search.current);
    }
    if (has_stepped) scope_request_review(rt, scope);
    lua_settop(L, top);
}
