// loophost.events: event targets and their methods.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/promise/event_wait.h"
#include "bind/promise/weak_link.h"
#include "bind/work/dispatch.h"

#include <string.h>

enum { SELF = 1, TYPE, FUNCTION, OPTIONS };

static void check_listener_call(Runtime *rt, lua_State *L, const char *usage) {
    check_self(rt, L, SHELF_TARGET_META, "event target", usage);
    if (lua_type(L, TYPE) != LUA_TSTRING) raise_bad_argument(L, TYPE, "string", usage);
    check_callable(L, FUNCTION, usage);
    lua_settop(L, OPTIONS);
}

// Pushes the function's entry in the set, and the current scope's listener; either may be nil. So
// that one scope's end cannot take another's listener, a function is a duplicate only within a
// scope.
static bool find_listener(const Runtime *rt, lua_State *L) {
    if (target_push_listeners(L, SELF, TYPE)) {
        lua_rawgeti(L, -1, 0);
        lua_pushvalue(L, FUNCTION);
        lua_rawget(L, -2);
    }
    if (lua_istable(L, -1)) return lua_rawgetp(L, -1, rt->scope) != LUA_TNIL;
    const Listener *only = lua_touserdata(L, -1);
    bool is_found = only && only->scope == rt->scope;
    if (is_found)
        lua_pushvalue(L, -1);
    else
        lua_pushnil(L);
    return is_found;
}

// Whether the options at `index` say that events during a pause are dropped.
static bool check_while_paused(lua_State *L, int index) {
    int type = push_option(L, index, "whilePaused");
    const char *choice = type == LUA_TSTRING ? lua_tostring(L, -1) : "";
    bool drops = strcmp(choice, "drop") == 0;
    luaL_argcheck(L, type == LUA_TNIL || drops || strcmp(choice, "wait") == 0, index,
                  "whilePaused must be \"wait\" or \"drop\"");
    lua_pop(L, 1);
    return drops;
}

static int add_event_listener(lua_State *L) {
    static const char *const options[] = {"once", "whilePaused", NULL};
    enum { LISTENER = OPTIONS + 1 };
    const char *usage =
        "target:addEventListener(type, fn, [{ once = true, whilePaused = \"drop\" }])";
    Runtime *rt = runtime_of(L);
    check_listener_call(rt, L, usage);
    bool once = false, drops = false;
    if (!lua_isnil(L, OPTIONS)) {
        check_option_names(L, OPTIONS, options, usage);
        drops = check_while_paused(L, OPTIONS);
        push_option(L, OPTIONS, "once");
        once = lua_toboolean(L, -1);
    }
    if (find_listener(rt, L)) return 0;
    lua_settop(L, OPTIONS);

    Listener *listener = listener_new(rt, L, FUNCTION, LISTENER_SET);
    listener->once = once;
    listener->drops_while_paused = drops;
    target_add(L, SELF, TYPE);
    target_push_listeners(L, SELF, TYPE);
    lua_rawgeti(L, -1, 0);
    listener_join(L, LISTENER, lua_gettop(L));
    return 0;
}

static int wait_for_event(lua_State *L) {
    static const char *const options[] = {"whilePaused", NULL};
    enum { WAIT_OPTIONS = TYPE + 1, PROMISE };
    const char *usage = "await(target:wait(type, [{ whilePaused = \"drop\" }]))";
    Runtime *rt = runtime_of(L);
    check_self(rt, L, SHELF_TARGET_META, "event target", usage);
    if (lua_type(L, TYPE) != LUA_TSTRING) raise_bad_argument(L, TYPE, "string", usage);
    lua_settop(L, WAIT_OPTIONS);
    check_option_names(L, WAIT_OPTIONS, options, usage);
    bool drops = check_while_paused(L, WAIT_OPTIONS);
    event_wait_new(rt, L)->drops_while_paused = drops;
    target_add(L, SELF, TYPE);
    lua_settop(L, PROMISE);
    return 1;
}

// Removes the current scope's listener, or if it has none, those of all scopes.
static int remove_event_listener(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_listener_call(rt, L, "target:removeEventListener(type, fn)");
    if (find_listener(rt, L)) {
        listener_remove(L, lua_gettop(L));
    } else if (lua_isuserdata(L, -2)) {
        listener_remove(L, lua_gettop(L) - 1);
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
                                       {"wait", wait_for_event},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"events", new_target}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_TARGET_META, "EventTarget", methods, NULL);
    runtime_set_functions(rt, L, functions);
    weak_links_open(rt, L);
}
