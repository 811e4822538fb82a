// Tells what waits, for loophost.tasks and for errors: see census.h.
#include "bind/promise/census.h"

#include "bind/base/traceback.h"
#include "bind/promise/holds.h"
#include "bind/promise/requests.h"

#include <stdlib.h>

#define MOST_GROUPS_NAMED 10
#define MOST_WAITS_NAMED 5 // for each group

typedef struct Entry {
    uint32_t age; // in calls since, which stays right when their numbers wrap around
    lua_Integer place;
} Entry;

static int oldest_first(const void *a, const void *b) {
    uint32_t first = ((const Entry *)a)->age, second = ((const Entry *)b)->age;
    return (first < second) - (first > second);
}

lua_Integer census_push(Runtime *rt, lua_State *L, const Loop *loop) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int found = lua_gettop(L) + 1;
    lua_Integer count = 0;
    lua_newtable(L);
    shelf_push(rt, L, SHELF_COROUTINES);
    for (lua_pushnil(L); lua_next(L, found + 1); lua_settop(L, found + 2)) { // runs no finalizer
        const Promise *promise = async_push_of_thread(rt, L, lua_tothread(L, -2));
        if (promise && promise_scope(rt, promise)->loop == loop) lua_rawseti(L, found, ++count);
    }
    Entry *entries = lua_newuserdatauv(L, (size_t)count * sizeof *entries, 0);
    for (lua_Integer i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, found, i + 1);
        entries[i] =
            (Entry){rt->coroutines.calls - ((const Promise *)lua_touserdata(L, -1))->age, i + 1};
    }
    qsort(entries, (size_t)count, sizeof *entries, oldest_first);
    lua_createtable(L, (int)count, 0);
    for (lua_Integer i = 0; i < count; i++) {
        lua_rawgeti(L, found, entries[i].place);
        lua_rawseti(L, -2, i + 1);
    }
    lua_copy(L, -1, found);
    lua_settop(L, found);
    return count;
}

void census_push_place(lua_State *L, Promise *promise) {
    lua_State *thread = async_thread(promise);
    lua_Debug call;
    if (thread && find_script_line(thread, &call))
        lua_pushfstring(L, "%s:%d", call.short_src, call.currentline);
    else
        lua_pushnil(L);
}

// Pushes "the group at file:line" for the scope on top.
static const char *push_group_name(lua_State *L) {
    const Scope *scope = lua_touserdata(L, -1);
    lua_getiuservalue(L, -1, SCOPE_SOURCE);
    return scope->line ? lua_pushfstring(L, "the group at %s:%d", lua_tostring(L, -1), scope->line)
                       : lua_pushliteral(L, "a group");
}

// Pushes the name of what a pending promise stands for, on top of what it takes to make that.
static const char *push_name(Runtime *rt, lua_State *L, int index, Promise *promise) {
    switch ((Role)promise->role) {
    case ROLE_ASYNC:
        census_push_place(L, promise);
        if (lua_isnil(L, -1)) return lua_pushliteral(L, "an async function");
        return lua_pushfstring(L, "the function that awaits at %s", lua_tostring(L, -1));
    case ROLE_GROUP: lua_getiuservalue(L, index, SLOT_SECOND); return push_group_name(L);
    case ROLE_HOST:
        if (!promise->hold) break;
        return lua_pushfstring(L, "the %s", hold_native(rt, promise->hold)->what);
    case ROLE_REQUEST: return lua_pushstring(L, request_source(promise)->type->request_name);
    case ROLE_SEND: return lua_pushliteral(L, "the send");
    case ROLE_EVENT: return lua_pushliteral(L, "the wait for an event");
    case ROLE_THEN:
    case ROLE_CATCH:
    case ROLE_THEN_CATCH:
    case ROLE_FINALLY: return lua_pushliteral(L, "the promise of a handler");
    case ROLE_ALL: return lua_pushliteral(L, "Promise.all");
    case ROLE_ALL_SETTLED: return lua_pushliteral(L, "Promise.allSettled");
    case ROLE_ANY: return lua_pushliteral(L, "Promise.any");
    case ROLE_RACE: return lua_pushliteral(L, "Promise.race");
    default: break;
    }
    return lua_pushliteral(L, "the promise");
}

const char *census_push_name(Runtime *rt, lua_State *L, int index) {
    int top = lua_gettop(L);
    push_name(rt, L, index, lua_touserdata(L, index));
    lua_copy(L, -1, top + 1);
    lua_settop(L, top + 1);
    return lua_tostring(L, -1);
}

// Adds to the table on top what keeps a group from ending in the scope: promises, and the kinds of
// other tasks as light userdata. It runs no finalizer, which could change the lists.
static void list_waits(Runtime *rt, lua_State *L, const Scope *scope) {
    for (ScopeList list = LIST_CHILDREN; list <= LIST_STOPPED; list++) {
        for (TaskRef ref = scope->lists[list].first; ref; ref = task_after(rt, ref)) {
            const Task *task = task_of(rt, ref);
            lua_Integer count = (lua_Integer)lua_rawlen(L, -1);
            if (count > MOST_WAITS_NAMED) return;
            if (task->kind == TASK_SCOPE &&
                anchored_scope(rt, ref)->group != anchored_scope(rt, ref))
                list_waits(rt, L, anchored_scope(rt, ref));
            if (task_extra(&rt->tasks, ref)->is_idle || task_stands_in(task)) continue;
            if (task->kind == TASK_MEMBER)
                task_push_value(rt, L, ref);
            else
                lua_pushlightuserdata(L, (void *)task_kind_name(task));
            lua_rawseti(L, -2, count + 1);
        }
    }
}

// Appends a line for the group on top to the traceback at `text`.
static void add_group(Runtime *rt, lua_State *L, int text) {
    int waits = lua_gettop(L) + 1;
    const Scope *scope = lua_touserdata(L, -1);
    lua_newtable(L);
    list_waits(rt, L, scope);
    lua_pushvalue(L, waits - 1);
    const char *group = push_group_name(L);
    int top = lua_gettop(L);
    for (lua_Integer i = 1; lua_rawgeti(L, waits, i) != LUA_TNIL; i++, lua_settop(L, top)) {
        const char *name = i > MOST_WAITS_NAMED         ? "..."
                           : lua_islightuserdata(L, -1) ? lua_touserdata(L, -1)
                                                        : census_push_name(rt, L, top + 1);
        const char *before = i > 1 ? ", " : lua_pushfstring(L, "\n%s still waits for: ", group);
        lua_pushfstring(L, "%s%s%s", luaL_optstring(L, text, ""), before, name);
        lua_replace(L, text);
    }
}

void census_add_groups(Runtime *rt, lua_State *L, const Loop *loop) {
    int text = lua_gettop(L), named = 0;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    for (TaskRef ref = 0; named < MOST_GROUPS_NAMED && (ref = tasks_after(&rt->tasks, ref));
         lua_settop(L, text)) {
        const Scope *scope = task_of(rt, ref)->kind == TASK_SCOPE ? anchored_scope(rt, ref) : NULL;
        if (!scope || scope->group != scope || scope->loop != loop || !scope->gathers) continue;
        task_push_value(rt, L, ref);
        add_group(rt, L, text);
        named++;
    }
}
