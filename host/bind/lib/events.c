#include "bind/lib/events.h"

#include "bind/base/arguments.h"
#include "bind/work/dispatch.h"

enum { SELF = 1, TYPE, FUNCTION, OPTIONS };

static void check_listener_call(Runtime *rt, lua_State *L, const char *usage) {
    check_self(rt, L, SHELF_TARGET_META, "event target", usage);
    if (lua_type(L, TYPE) != LUA_TSTRING) raise_bad_argument(L, TYPE, "string", usage);
    check_callable(L, FUNCTION, usage);
    lua_settop(L, OPTIONS);
}

// Pushes the function's listeners by scope, and that of the current scope; either may be nil. So
// that one scope's end cannot take another's listener, a function is a duplicate only within a
// scope.
static bool find_listener(const Runtime *rt, lua_State *L) {
    if (target_push_listeners(L, SELF, TYPE)) {
        lua_rawgeti(L, -1, 0);
        lua_pushvalue(L, FUNCTION);
        lua_rawget(L, -2);
    }
    if (lua_istable(L, -1)) return lua_rawgetp(L, -1, rt->scope) != LUA_TNIL;
    lua_pushnil(L);
    return false;
}

static int add_event_listener(lua_State *L) {
    enum { LISTENER = OPTIONS + 1 };
    const char *usage = "target:addEventListener(type, fn, [{ once = true }])";
    Runtime *rt = runtime_of(L);
    check_listener_call(rt, L, usage);
    if (!lua_isnil(L, OPTIONS) && !lua_istable(L, OPTIONS))
        raise_bad_argument(L, OPTIONS, "table", usage);
    bool once = lua_istable(L, OPTIONS) && (lua_getfield(L, OPTIONS, "once"), lua_toboolean(L, -1));
    if (find_listener(rt, L)) return 0;
    lua_settop(L, OPTIONS);

    listener_new(rt, L, FUNCTION, LISTENER_SET)->once = once;
    target_add(L, SELF, TYPE);
    target_push_listeners(L, SELF, TYPE);
    lua_rawgeti(L, -1, 0);
    listener_join(L, LISTENER, lua_gettop(L));
    return 0;
}

// Removes the current scope's listener, or if it has none, those of all scopes.
static int remove_event_listener(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_listener_call(rt, L, "target:removeEventListener(type, fn)");
    if (find_listener(rt, L)) {
        listener_remove(L, lua_gettop(L));
    } else if (lua_istable(L, -2)) {
        for (; lua_next(L, -2); lua_pop(L, 1))
            if (lua_isuserdata(L, -1)) listener_remove(L, lua_gettop(L));
    }
    return 0;
}

static int dispatch_event(lua_State *L) {
    const char *usage = "target:dispatchEvent(type, ...) or target:dispatchEvent({ type = type })";
    Runtime *rt = runtime_of(L);
    check_self(rt, L, SHELF_TARGET_META, "event target", usage);
    if (lua_istable(L, TYPE)) {
        lua_getfield(L, TYPE, "type");
        lua_insert(L, TYPE);
    }
    if (lua_type(L, TYPE) != LUA_TSTRING)
        raise_bad_argument(L, TYPE, "a string as its type", usage);
    target_dispatch(rt, L, SELF, TYPE, TYPE + 1, false);
    return 0;
}

static int new_target(lua_State *L) {
    target_push_new(runtime_of(L), L);
    return 1;
}

void events_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {{"addEventListener", add_event_listener},
                                       {"removeEventListener", remove_event_listener},
                                       {"dispatchEvent", dispatch_event},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"events", new_target}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_TARGET_META, "EventTarget", methods, NULL);
    runtime_set_functions(rt, L, functions);
}
