// Keeps the listeners of an event target, and sweeps out the removed ones: see target.h.
#include "bind/work/target.h"

// A target maps each type to a list of listeners, whose element 0 is the set of their functions.
// Removing a listener only marks it. A sweep makes a new list, so a dispatch goes on with the old.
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

// Sweeps every type of the target, once as many listeners have been added as the last sweep left.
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
