// Notes the hooks of tools, and passes them on. watchdog.c has the hook that calls them.
#include "bind/base/hooks.h"

#include "bind/base/runtime.h"

// The table in SHELF_DEBUG_HOOKS has Lua's two functions, and a ToolHook for each coroutine but the
// main one to which a script has given a hook beside the watchdog's.
enum { SETHOOK = 1, GETHOOK };

void hooks_open(Runtime *rt, lua_State *L) {
    rt->watchdog.has_debug_library = !lua_isnil(L, -1);
    push_weak_table(L, "k");
    lua_insert(L, -3);
    lua_rawseti(L, -3, GETHOOK);
    lua_rawseti(L, -2, SETHOOK);
    shelf_set(rt, L, SHELF_DEBUG_HOOKS);
}

static ToolHook read_hook(lua_State *thread) {
    int count = lua_gethookcount(thread);
    return (ToolHook){lua_gethook(thread), lua_gethookmask(thread), count, count};
}

ToolHook *tool_hook_of(Runtime *rt, lua_State *thread) {
    ToolHook *tool = NULL;
    if (lua_checkstack(thread, 2)) {
        shelf_push(rt, thread, SHELF_DEBUG_HOOKS);
        lua_pushthread(thread);
        lua_rawget(thread, -2);
        tool = lua_touserdata(thread, -1);
        lua_pop(thread, 2);
    }
    if (!tool || !tool->call) tool = &rt->watchdog.tool;
    return tool->call ? tool : NULL;
}

// Brings the note of the main thread's hook up to date, and says whether that has changed it.
static bool note_main_hook(Runtime *rt) {
    ToolHook *known = &rt->watchdog.tool;
    lua_Hook call = lua_gethook(rt->main);
    if (LIKELY(!call && !known->call)) return rt->watchdog.limit != 0;
    if (is_shared_hook(call)) return false;
    ToolHook now = read_hook(rt->main);
    if (is_watchdog_hook(call)) { // with a count of 1 it is an alert, which passes
        if (!known->call || now.count == 1) return false;
        now.call = NULL;
    }
    bool is_same = now.call == known->call && now.mask == known->mask && now.count == known->count;
    *known = now;
    return !is_same || rt->watchdog.limit;
}

static void give_main_hook(Runtime *rt, lua_State *thread) {
    const ToolHook *tool = &rt->watchdog.tool;
    if (rt->watchdog.limit)
        watchdog_relax(rt, thread);
    else
        lua_sethook(thread, tool->call, tool->mask, tool->count);
}

void hooks_follow_main(Runtime *rt, bool is_forced) {
    lua_State *L = rt->main;
    if (!(note_main_hook(rt) || is_forced) || !lua_checkstack(L, 3)) return;
    if (rt->watchdog.limit) watchdog_relax(rt, L);
    shelf_push(rt, L, SHELF_COROUTINES);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) give_main_hook(rt, lua_tothread(L, -2));
    lua_pop(L, 1);
}

// Calls SETHOOK or GETHOOK with the `count` values on top. It is a protected call, since a tool's
// hook may raise in it, and the caller must then still put the watchdog's back.
static int call_debug_function(Runtime *rt, lua_State *L, int function, int count) {
    shelf_push(rt, L, SHELF_DEBUG_HOOKS);
    lua_rawgeti(L, -1, function);
    lua_replace(L, -2);
    lua_insert(L, -count - 1);
    return lua_pcall(L, count, LUA_MULTRET, 0);
}

// Setting a hook starts its count of instructions anew, so a loop that does that all the time must
// be checked here.
static void restore_watchdog(Runtime *rt, lua_State *L, lua_State *thread) {
    watchdog_relax(rt, thread);
    if (rt->watchdog.limit && !rt->watchdog.abort) watchdog_check(rt, L);
}

void script_hook_set(Runtime *rt, lua_State *L, int count) {
    int index = lua_gettop(L) - count;
    lua_State *thread = lua_tothread(L, index);
    ToolHook *tool = thread == rt->main ? &rt->watchdog.tool : NULL;
    if (!tool && rt->watchdog.limit) {
        shelf_push(rt, L, SHELF_DEBUG_HOOKS);
        lua_pushvalue(L, index);
        tool = lua_newuserdatauv(L, sizeof *tool, 0);
        *tool = (ToolHook){0};
        lua_pushvalue(L, -1);
        lua_insert(L, index); // the old hook may set another, which replaces this in the table
        lua_rawset(L, -3);
        lua_pop(L, 1);
    }
    int status = call_debug_function(rt, L, SETHOOK, count + 1);
    lua_Hook call = lua_gethook(thread);
    if (tool && !is_watchdog_hook(call) && !is_shared_hook(call)) *tool = read_hook(thread);
    if (!call || rt->watchdog.limit) restore_watchdog(rt, L, thread);
    if (status != LUA_OK) lua_error(L);
    lua_settop(L, index - 1);
}

int script_hook_push(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L);
    lua_State *thread = lua_tothread(L, index);
    const ToolHook *tool = is_shared_hook(lua_gethook(thread)) ? tool_hook_of(rt, thread) : NULL;
    if (tool) lua_sethook(thread, tool->call, tool->mask, tool->count);
    int status = call_debug_function(rt, L, GETHOOK, 1);
    if (tool) restore_watchdog(rt, L, thread);
    if (status != LUA_OK) lua_error(L);
    return lua_gettop(L) - index + 1;
}

bool push_replaced_create(lua_State *L) {
    int top = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    bool is_replaced = lua_getfield(L, -1, "coroutine") == LUA_TTABLE &&
                       lua_getfield(L, -1, "create") == LUA_TFUNCTION && !lua_iscfunction(L, -1);
    lua_copy(L, -1, top + 1);
    lua_settop(L, top + is_replaced);
    return is_replaced;
}
