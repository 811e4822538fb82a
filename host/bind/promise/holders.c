#include "bind/promise/holders.h"

#include "bind/base/links.h"
#include "bind/promise/async.h"
#include "bind/promise/defers.h"
#include "bind/promise/loans.h"

#include <string.h>

// How far it looks: into a function's calls, and into each variable, which may be an object or a
// closure that owns a permit.
#define MOST_CALLS 200
#define MOST_LEVELS 4
#define MOST_VALUES 200

typedef struct Look {
    Runtime *rt;
    int list;        // of the permits that were found
    int values_left; // for this variable
} Look;

// Pops a value. Runs no finalizer.
static void look_into(Look *look, lua_State *L, int level) {
    int value = lua_gettop(L);
    look->values_left--;
    if (runtime_to_object(look->rt, L, value, SHELF_PERMIT_META)) {
        lua_rawseti(L, look->list, (lua_Integer)lua_rawlen(L, look->list) + 1);
    } else if (level == MOST_LEVELS) {
        // Further in, it is more likely to be another's.
    } else if (runtime_to_object(look->rt, L, value, SHELF_DEFER_META)) {
        lua_getiuservalue(L, value, DEFER_FUNCTION);
        look_into(look, L, level);
    } else if (lua_istable(L, value)) {
        for (lua_pushnil(L); look->values_left > 0 && lua_next(L, value);)
            look_into(look, L, level + 1);
        lua_settop(L, value);
        if (lua_getmetatable(L, value)) look_into(look, L, level + 1); // for its __close
    } else if (lua_isfunction(L, value) && !lua_iscfunction(L, value)) {
        const char *name;
        for (int n = 1; look->values_left > 0 && (name = lua_getupvalue(L, value, n)); n++)
            look_into(look, L, strcmp(name, "_ENV") == 0 ? MOST_LEVELS : level + 1);
    }
    lua_settop(L, value - 1);
}

static void list_permits(Runtime *rt, lua_State *L, lua_State *thread, int list) {
    lua_Debug call;
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    if (!lua_checkstack(thread, 1)) raise_no_memory(L);
    for (int level = 0; level < MOST_CALLS && lua_getstack(thread, level, &call); level++) {
        for (int n = 1; lua_getlocal(thread, &call, n); n++) {
            lua_xmove(thread, L, 1);
            look_into(&(Look){rt, list, MOST_VALUES}, L, 0);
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
