// Calls the handlers of loophost.on, and has the back end watch their signals: see handlers.h.
#include "bind/work/handlers.h"

#include "bind/base/failures.h"

// As handlers_call. With `once`, each handler is removed as it is called.
static bool call_all(Runtime *rt, lua_State *L, const char *event, int count, bool reports,
                     bool once) {
    int first = lua_gettop(L) - count + 1, target = first + count, list = target + 2;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    shelf_push(rt, L, SHELF_HANDLERS);
    lua_pushstring(L, event);
    lua_Integer length = target_push_listeners(L, target, target + 1), removed = 0;
    uint64_t newest = rt->listeners_made;
    bool called = false;
    for (lua_Integer i = 1; i <= length && !rt->closed && !rt->watchdog.abort; i++) {
        lua_rawgeti(L, list, i);
        Listener *handler = lua_touserdata(L, -1);
        // A paused handler counts as absent, or an error could wait unseen for ever.
        if (!listener_is_live(handler) || handler->serial > newest) {
            removed++;
        } else if (handler->scope->loop == current_loop(rt) && !scope_paused_by(handler->scope)) {
            called = true;
            handler->once = once;
            listener_call(rt, L, list + 1, first, count, reports);
        }
        lua_settop(L, list);
    }
    target_tidy(L, target, target + 1, removed, length);
    lua_settop(L, first - 1);
    return called;
}

bool handlers_call(Runtime *rt, lua_State *L, const char *event, int count, bool reports) {
    return call_all(rt, L, event, count, reports, false);
}

void handlers_exit(Runtime *rt, lua_State *L, int code) {
    lua_pushinteger(L, code);
    call_all(rt, L, "exit", 1, true, true);
}

void handlers_keep_exit(Runtime *rt, lua_State *L) {
    int target = lua_gettop(L) + 1, list = target + 2;
    shelf_push(rt, L, SHELF_HANDLERS);
    lua_pushliteral(L, "exit");
    for (lua_Integer i = target_push_listeners(L, target, target + 1); i > 0; i--) {
        lua_rawgeti(L, list, i);
        const Listener *handler = lua_touserdata(L, -1);
        if (listener_is_live(handler) && handler->scope->loop == current_loop(rt) &&
            !scope_paused_by(handler->scope))
            listener_unscope(rt, L, list + 1);
        lua_pop(L, 1);
    }
    lua_settop(L, target - 1);
}

// Outside every scope, so that what the back end takes for a signal serves all of its handlers.
static bool watch(Runtime *rt, const char *name, bool wanted) {
    if (!rt->host.has_backend || !rt->host.backend.watch) return false;
    Scope *scope = rt->scope;
    rt->scope = &rt->base.root;
    bool succeeded = rt->host.backend.watch(rt->host.backend.data, name, wanted);
    rt->scope = scope;
    return succeeded;
}

void handlers_update_signals(Runtime *rt, lua_State *L) {
    int top = lua_gettop(L), target = top + 1, signals = top + 2, name = top + 3;
    shelf_push(rt, L, SHELF_HANDLERS);
    shelf_push(rt, L, SHELF_SIGNALS);
    rt->watches_signals = false;
    for (lua_pushnil(L); lua_next(L, signals); lua_settop(L, name)) {
        if (target_has_listeners(L, target, name)) {
            rt->watches_signals = true;
            continue;
        }
        lua_pushvalue(L, name);
        lua_pushnil(L);
        lua_rawset(L, signals);
        watch(rt, lua_tostring(L, name), false);
    }
    lua_settop(L, top);
}

bool handlers_watch_signal(Runtime *rt, lua_State *L, const char *name) {
    shelf_push(rt, L, SHELF_SIGNALS);
    bool is_watched = lua_getfield(L, -1, name) != LUA_TNIL || watch(rt, name, true);
    if (is_watched) {
        rt->watches_signals = true;
        lua_pushboolean(L, true);
        lua_setfield(L, -3, name);
    }
    lua_pop(L, 2);
    return is_watched;
}

int exit_code(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_MODULE);
    lua_pushliteral(L, "exitCode");
    int is_integer, type = lua_rawget(L, -2);
    int code = (int)lua_tointegerx(L, -1, &is_integer);
    lua_pop(L, 2);
    if (type == LUA_TNIL || is_integer) return code;
    lua_pushliteral(L, "exitCode");
    lua_pushinteger(L, 1);
    shelf_push(rt, L, SHELF_MODULE);
    lua_insert(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    lua_pushfstring(L, "loophost.exitCode must be a whole number, not this %s",
                    lua_typename(L, type));
    lua_pushnil(L);
    report_directly(rt, L, LH_UNCAUGHT_ERROR);
    return 1;
}
