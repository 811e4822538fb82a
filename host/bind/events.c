// A target maps each type to a list of listeners, whose element 0 is the set of their functions.
// Removing a listener only marks it. A sweep makes a new list, so a dispatch goes on with the old.
#include "bind/events.h"

#include "bind/arguments.h"
#include "bind/failure.h"

#define FIRST_SWEEP 16
#define FEW_REMOVED 4      // stepping over these costs less than a sweep
#define KNOWN_REMOVED (-1) // in a list: how many at its start are known to be removed

typedef struct Target {
    lua_Integer adds_until_sweep;
} Target;

void target_push_new(Runtime *rt, lua_State *L) {
    Target *target = lua_newuserdatauv(L, sizeof *target, 1);
    target->adds_until_sweep = FIRST_SWEEP;
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    shelf_set_metatable(rt, L, SHELF_TARGET_META);
}

lua_Integer target_push_listeners(lua_State *L, int target, int type) {
    lua_getiuservalue(L, target, 1);
    lua_pushvalue(L, type);
    lua_rawget(L, -2);
    lua_replace(L, -2);
    return (lua_Integer)lua_rawlen(L, -1);
}

// Pops a list, or nil.
static void set_listeners(lua_State *L, int target, int type) {
    lua_getiuservalue(L, target, 1);
    lua_pushvalue(L, type);
    lua_rotate(L, -3, 2);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

static bool is_live_on_top(lua_State *L) { return listener_is_live(lua_touserdata(L, -1)); }

// Returns how many are left.
static lua_Integer sweep_type(lua_State *L, int target, int type) {
    lua_newtable(L);
    int fresh = lua_gettop(L);
    lua_Integer count = target_push_listeners(L, target, type), kept = 0;
    for (lua_Integer i = 1; i <= count; i++) {
        lua_rawgeti(L, -1, i);
        if (is_live_on_top(L)) {
            lua_rawseti(L, fresh, ++kept);
        } else {
            listener_remove(L, lua_gettop(L));
            lua_pop(L, 1);
        }
    }
    if (kept) {
        lua_rawgeti(L, -1, 0);
        lua_rawseti(L, fresh, 0);
        lua_pop(L, 1);
    } else {
        lua_pop(L, 2);
        lua_pushnil(L);
    }
    set_listeners(L, target, type);
    return kept;
}

static void sweep_if_due(lua_State *L, int index) {
    Target *target = lua_touserdata(L, index);
    if (--target->adds_until_sweep > 0) return;
    target->adds_until_sweep = FIRST_SWEEP;
    // The types are listed first, as a finalizer may add one during the sweep.
    lua_newtable(L);
    int types = lua_gettop(L);
    lua_Integer count = 0;
    lua_getiuservalue(L, index, 1);
    for (lua_pushnil(L); lua_next(L, -2); lua_rawseti(L, types, ++count)) lua_copy(L, -2, -1);
    for (; count > 0; count--) {
        lua_rawgeti(L, types, count);
        target->adds_until_sweep += sweep_type(L, index, lua_gettop(L));
        lua_pop(L, 1);
    }
    lua_settop(L, types - 1);
}

void target_add(lua_State *L, int target, int type) {
    int listener = lua_gettop(L);
    // One that comes and goes takes the same place each time. Its serial keeps it out of a dispatch
    // that is under way.
    lua_Integer length = target_push_listeners(L, target, type);
    if (length && lua_rawgeti(L, -1, length) && !((const Listener *)lua_touserdata(L, -1))->scope) {
        lua_pushvalue(L, listener);
        lua_rawseti(L, listener + 1, length);
        lua_settop(L, listener);
        return;
    }
    lua_settop(L, listener);
    sweep_if_due(L, target);
    while (target_push_listeners(L, target, type), lua_isnil(L, -1)) {
        lua_createtable(L, 1, 1);
        lua_newtable(L);
        lua_rawseti(L, -2, 0);
        if (target_push_listeners(L, target, type) == 0) {
            lua_pop(L, 1);
            set_listeners(L, target, type);
        }
        lua_settop(L, listener);
    }
    lua_pushvalue(L, listener);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_settop(L, listener);
}

bool target_has_listeners(lua_State *L, int target, int type) {
    lua_Integer length = target_push_listeners(L, target, type), removed = 0;
    int list = lua_gettop(L);
    if (length && lua_rawgeti(L, list, KNOWN_REMOVED)) removed = lua_tointeger(L, -1);
    for (; removed < length; removed++) {
        lua_settop(L, list);
        lua_rawgeti(L, list, removed + 1);
        if (is_live_on_top(L)) break;
    }
    if (removed > FEW_REMOVED) {
        lua_pushinteger(L, removed);
        lua_rawseti(L, list, KNOWN_REMOVED);
    }
    lua_settop(L, list - 1);
    return removed < length;
}

void target_tidy(lua_State *L, int target, int type, lua_Integer removed, lua_Integer length) {
    if (2 * removed > length + FEW_REMOVED) sweep_type(L, target, type);
}

// Makes the listener on top a task of its own scope, with the `count` values from `first`.
static void queue_listener(Runtime *rt, lua_State *L, int first, int count, bool is_late) {
    luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments");
    int index = lua_gettop(L);
    Listener *listener = lua_touserdata(L, index);
    lua_pushvalue(L, index);
    lua_pushboolean(L, is_late);
    for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
    pack_values(L, count + 2);
    lua_getiuservalue(L, index, LISTENER_SCOPE);
    Scope *scope = scope_hold_for_task(rt, L);
    TaskRef ref = task_new(rt, L, scope, TASK_POLL, ACTION_LISTEN, 1, listener->origin);
    if (ref) task_of(rt, ref)->packed = true;
    listener->backlog += is_late;
    if (is_late)
        task_schedule(rt, ref, 0);
    else
        task_schedule_first(rt, ref);
    scope_release(rt, scope);
}

// Tells each listener of the values from `first` to the top: at once, or as the next tasks.
static void dispatch(Runtime *rt, lua_State *L, int target, int type, int first, bool as_tasks) {
    int top = lua_gettop(L), list = top + 1, count = top - first + 1;
    lua_Integer length = target_push_listeners(L, target, type), removed = 0;
    uint64_t newest = rt->listeners_made;
    for (lua_Integer i = 1; i <= length && !rt->closed && !rt->abort; i++) {
        lua_rawgeti(L, list, as_tasks ? length + 1 - i : i);
        const Listener *listener = lua_touserdata(L, -1);
        if (!listener_is_live(listener) || listener->serial > newest)
            removed++;
        else if (listener->backlog || scope_paused_by(listener->scope))
            queue_listener(rt, L, first, count, true);
        else if (as_tasks)
            queue_listener(rt, L, first, count, false);
        else if (!listener_call(rt, L, list + 1, first, count))
            report_uncaught(rt, L);
        lua_settop(L, list);
    }
    target_tidy(L, target, type, removed, length);
}

void run_dispatch(Runtime *rt, lua_State *L, int first) {
    dispatch(rt, L, first, first + 1, first + 2, true);
}

void run_listener(Runtime *rt, lua_State *L, int first) {
    Listener *listener = lua_touserdata(L, first);
    listener->backlog -= (uint32_t)lua_toboolean(L, first + 1);
    if (listener_is_live(listener) &&
        !listener_call(rt, L, first, first + 2, lua_gettop(L) - first - 1))
        report_uncaught(rt, L);
}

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
    dispatch(rt, L, SELF, TYPE, TYPE + 1, false);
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
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    shelf_set(rt, L, SHELF_WEAK_KEYS_META);
}
