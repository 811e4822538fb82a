#include "bind/promise/event_wait.h"

#include "bind/promise/loans.h"
#include "bind/work/listener.h"

// The listener's place in SLOT_SECOND goes to a keeper: a Lender that only the promise knows.
enum { KEEPER_LISTENER = 1, KEEPER_FUNCTION };

// The upvalues of the listener's function: a table with the promise as a weak key, and the promise
// itself while something waits for it.
enum { WEAKLY = 1, FIRMLY };

static int resolve_if_alive(lua_State *L) {
    int count = lua_gettop(L);
    lua_pushnil(L);
    if (!lua_next(L, lua_upvalueindex(WEAKLY))) return 0;
    lua_pop(L, 1);
    lua_insert(L, 1);
    Promise *promise = lua_touserdata(L, 1);
    if (promise->locked) return 0;
    promise->locked = true;
    promise->role = ROLE_NONE;
    promise_resolve(promise_runtime(promise), L, 1, promise, count);
    return 0;
}

// Pops the promise, or nil.
static void set_firmly(lua_State *L, int keeper) {
    lua_getiuservalue(L, keeper, KEEPER_FUNCTION);
    lua_insert(L, -2);
    lua_setupvalue(L, -2, FIRMLY);
    lua_pop(L, 1);
}

// keeper, promise
static int tighten(lua_State *L) {
    Promise *promise = lua_touserdata(L, 2);
    Runtime *rt = promise_runtime(promise);
    promise->role = ROLE_CANCELLABLE;
    if (promise->scoped) promise_enlist(rt, L, 2, promise);
    if (promise->member) task_set_idle(rt, promise->member, true);
    set_firmly(L, 1);
    return 0;
}

static int collect_keeper(lua_State *L) {
    const Lender *keeper = lua_touserdata(L, 1);
    if (keeper->rt->closed) return 0;
    lua_getiuservalue(L, 1, KEEPER_LISTENER);
    listener_remove(L, lua_gettop(L));
    return 0;
}

// Replaces the listener on top with its keeper.
static void make_keeper(Runtime *rt, lua_State *L, int promise) {
    static const LenderType type = {.ask = tighten};
    int listener = lua_gettop(L), keeper = listener + 1;
    *(Lender *)lua_newuserdatauv(L, sizeof(Lender), KEEPER_FUNCTION) =
        (Lender){.type = &type, .rt = rt};
    lua_pushvalue(L, listener);
    lua_setiuservalue(L, keeper, KEEPER_LISTENER);
    lua_createtable(L, 0, 1);
    shelf_set_metatable(rt, L, SHELF_WEAK_KEYS_META);
    lua_pushvalue(L, promise);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pushnil(L);
    lua_pushcclosure(L, resolve_if_alive, FIRMLY);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, listener, LISTENER_FUNCTION);
    lua_setiuservalue(L, keeper, KEEPER_FUNCTION);
    shelf_set_metatable(rt, L, SHELF_KEEPER_META);
    lua_pushvalue(L, keeper);
    lua_setiuservalue(L, promise, SLOT_SECOND);
    lua_replace(L, listener);
}

void event_wait_loosen(Runtime *rt, lua_State *L, int index) {
    lua_getiuservalue(L, index, SLOT_SECOND);
    if (!runtime_to_object(rt, L, -1, SHELF_KEEPER_META)) make_keeper(rt, L, index);
    lua_pushnil(L);
    set_firmly(L, lua_gettop(L) - 1);
    lua_pop(L, 1);
}

void event_waits_open(Runtime *rt, lua_State *L) {
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, collect_keeper);
    lua_setfield(L, -2, "__gc");
    shelf_set(rt, L, SHELF_KEEPER_META);
}
