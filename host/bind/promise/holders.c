#include "bind/promise/holders.h"

#include "bind/base/links.h"
#include "bind/promise/async.h"
#include "bind/promise/loans.h"

// How far it looks into a function's calls, and into a table such as an object that owns a permit.
#define MOST_CALLS 200
#define MOST_FIELDS 64

// Appends the value on top to the list if it is a permit.
static void add_if_permit(Runtime *rt, lua_State *L, int list) {
    if (!runtime_to_object(rt, L, -1, SHELF_PERMIT_META)) return;
    lua_pushvalue(L, -1);
    lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
}

// Runs no finalizer.
static void list_permits(Runtime *rt, lua_State *L, lua_State *thread, int list) {
    int variable = lua_gettop(L) + 1;
    lua_Debug call;
    if (!lua_checkstack(thread, 1)) raise_no_memory(L);
    for (int level = 0; level < MOST_CALLS && lua_getstack(thread, level, &call); level++) {
        for (int n = 1; lua_getlocal(thread, &call, n); n++, lua_settop(L, variable - 1)) {
            lua_xmove(thread, L, 1);
            add_if_permit(rt, L, list);
            if (!lua_istable(L, variable)) continue;
            lua_pushnil(L);
            for (int i = 0; i < MOST_FIELDS && lua_next(L, variable); i++, lua_pop(L, 1))
                add_if_permit(rt, L, list);
        }
    }
}

// Appends the doomed promises of the scope and of those inside it. Runs no finalizer.
static void list_doomed(Runtime *rt, lua_State *L, const Scope *scope, int list) {
    for (TaskRef ref = scope->lists[LIST_POSTPONED].first; ref; ref = task_after(rt, ref)) {
        task_push_value(rt, L, ref);
        lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    }
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref))
        if (anchored_scope(rt, ref)->lingers) list_doomed(rt, L, anchored_scope(rt, ref), list);
}

void holders_find(Runtime *rt, lua_State *L, Scope *scope) {
    if (scope->knows_holders) return;
    int functions = lua_gettop(L) + 1, permits = functions + 1, function = permits + 1;
    lua_newtable(L);
    lua_newtable(L);
    list_doomed(rt, L, scope, functions);
    for (lua_Integer i = 1; lua_rawgeti(L, functions, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
        lua_State *thread = async_thread(lua_touserdata(L, function));
        if (thread) list_permits(rt, L, thread, permits);
        for (lua_Integer last = (lua_Integer)lua_rawlen(L, permits); last > 0; last--) {
            lua_rawgeti(L, permits, last);
            lua_pushcfunction(L, ((const Lender *)lua_touserdata(L, -1))->type->line_of);
            lua_insert(L, -2);
            lua_call(L, 1, 1);
            if (!lua_isnil(L, -1)) links_add(rt, L, SHELF_WAITS, function + 1, function);
            lua_settop(L, function);
            lua_pushnil(L);
            lua_rawseti(L, permits, last);
        }
    }
    lua_settop(L, functions - 1);
    scope->knows_holders = true;
}
