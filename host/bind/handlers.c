// loophost.on: the handlers for the loop's own events and for signals.
#include "bind/arguments.h"
#include "bind/events.h"
#include "bind/failure.h"
#include "bind/traceback.h"

#include <string.h>

#define USAGE "loophost.on(event, fn)"

static bool call_all(Runtime *rt, lua_State *L, const char *event, int count, bool reports,
                     bool once) {
    int first = lua_gettop(L) - count + 1, target = first + count, list = target + 2;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    shelf_push(rt, L, SHELF_HANDLERS);
    lua_pushstring(L, event);
    lua_Integer length = target_push_listeners(L, target, target + 1), removed = 0;
    uint64_t newest = rt->listeners_made;
    bool called = false;
    for (lua_Integer i = 1; i <= length && !rt->closed && !rt->abort; i++) {
        lua_rawgeti(L, list, i);
        Listener *handler = lua_touserdata(L, -1);
        // A paused handler counts as absent, or an error could wait unseen for ever.
        if (!listener_is_live(handler) || handler->serial > newest) {
            removed++;
        } else if (handler->scope->loop == current_loop(rt) && !scope_paused_by(handler->scope)) {
            called = true;
            handler->once = once;
            if (!listener_call(rt, L, list + 1, first, count)) {
                if (!reports) raise_failure(L, false);
                report_uncaught(rt, L);
            }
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

// Outside every scope, so that what the back end takes for a signal serves all of its handlers.
static bool watch(Runtime *rt, const char *name, bool wanted) {
    if (!rt->has_backend || !rt->backend.watch) return false;
    Scope *scope = rt->scope;
    rt->scope = &rt->base.root;
    bool succeeded = rt->backend.watch(rt->backend.data, name, wanted);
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

// The stock interpreter has no back end until a script requires one of the I/O modules.
static void load_backend(lua_State *L) {
    int top = lua_gettop(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "loophost.process");
    (void)lua_pcall(L, 1, 0, 0); // if it is missing, the caller says so
    lua_settop(L, top);
}

static void watch_signal(Runtime *rt, lua_State *L, const char *name) {
    if (!rt->has_backend && rt->made_by_require) load_backend(L);
    if (!rt->has_backend) luaL_error(L, "cannot handle %s: this host gives scripts no I/O", name);
    shelf_push(rt, L, SHELF_SIGNALS);
    if (lua_getfield(L, -1, name) == LUA_TNIL) {
        if (!watch(rt, name, true)) luaL_error(L, "'%s' is not a signal that can be handled", name);
        rt->watches_signals = true;
        lua_pushboolean(L, true);
        lua_setfield(L, -3, name);
    }
    lua_pop(L, 2);
}

static void check_event(lua_State *L, const char *name) {
    static const char *const events[] = {"uncaughtException", "unhandledRejection",
                                         "rejectionHandled", "beforeExit", "exit"};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        if (strcmp(name, events[i]) == 0) return;
    luaL_error(L,
               "unknown event '%s'; the events are uncaughtException, unhandledRejection, "
               "rejectionHandled, beforeExit, exit, and signals such as SIGINT",
               name);
}

static int remove_handler(lua_State *L) {
    Runtime *rt = runtime_of(L);
    listener_remove(L, lua_upvalueindex(2));
    if (rt->watches_signals) handlers_update_signals(rt, L);
    return 0;
}

static int on(lua_State *L) {
    enum { EVENT = 1, FUNCTION, TARGET, HANDLER };
    Runtime *rt = runtime_of(L);
    if (lua_type(L, EVENT) != LUA_TSTRING) raise_bad_argument(L, EVENT, "string", USAGE);
    check_callable(L, FUNCTION, USAGE);
    lua_settop(L, FUNCTION);
    const char *name = lua_tostring(L, EVENT);
    if (strncmp(name, "SIG", 3) == 0)
        watch_signal(rt, L, name);
    else
        check_event(L, name);

    shelf_push(rt, L, SHELF_HANDLERS);
    listener_new(rt, L, FUNCTION, LISTENER_SCOPE);
    target_add(L, TARGET, EVENT);
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, HANDLER);
    lua_pushcclosure(L, remove_handler, 2);
    return 1;
}

void handlers_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"on", on}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
    target_push_new(rt, L);
    shelf_set(rt, L, SHELF_HANDLERS);
    lua_newtable(L);
    shelf_set(rt, L, SHELF_SIGNALS);
}
