// loophost.on: handlers for the loop's own events and for signals.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/work/handlers.h"

#include <string.h>

#define USAGE "loophost.on(event, fn)"

// The stock interpreter has no back end until a script requires one of the I/O modules.
static void load_backend(lua_State *L) {
    int top = lua_gettop(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "loophost.process");
    (void)lua_pcall(L, 1, 0, 0); // if it is missing, the caller says so
    lua_settop(L, top);
}

static void watch_signal(Runtime *rt, lua_State *L, const char *name) {
    if (!rt->host.has_backend && rt->host.is_stock) load_backend(L);
    if (!rt->host.has_backend)
        luaL_error(L, "cannot handle %s: this host gives scripts no I/O", name);
    if (!handlers_watch_signal(rt, L, name))
        luaL_error(L, "'%s' is not a signal that can be handled", name);
}

// Raises unless `name` is one of the loop's own events.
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

void on_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"on", on}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
    target_push_new(rt, L);
    shelf_set(rt, L, SHELF_HANDLERS);
    lua_newtable(L);
    shelf_set(rt, L, SHELF_SIGNALS);
}
