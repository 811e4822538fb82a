#include "bind/observe.h"

#include "bind/arguments.h"
#include "bind/failure.h"
#include "bind/listener.h"

#include <stdlib.h>

#define USAGE "loophost.observe(t, fn)"

// The upvalues of a proxy's metamethods, after the runtime.
#define OBSERVED lua_upvalueindex(2)
#define OBSERVER lua_upvalueindex(3)
#define FIELD(number) lua_upvalueindex(4 + (number)) // the keys of a change

// Delivers the changes of the observer on top.
static void notify(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L);
    const Listener *observer = lua_touserdata(L, index);
    if (!listener_is_live(observer) || rt->closed) return;
    if (scope_paused_by(observer->scope)) { // a job of its own waits for the scope
        lua_getiuservalue(L, index, LISTENER_SCOPE);
        Scope *scope = scope_hold_for_job(rt, L, QUEUE_MICROTASKS, 1);
        lua_pushvalue(L, index);
        job_add(rt, L, scope, QUEUE_MICROTASKS, ACTION_NOTIFY, 1, observer->origin);
        scope_release(rt, scope);
        return;
    }
    bool has_changes = lua_getiuservalue(L, index, LISTENER_CHANGES) != LUA_TNIL;
    clear_slot(L, index, LISTENER_CHANGES);
    if (has_changes && !listener_call(rt, L, index, index + 1, 1)) report_uncaught(rt, L);
    lua_settop(L, index);
}

static int by_age(const void *a, const void *b) {
    uint64_t first = (*(const Listener *const *)a)->serial;
    uint64_t second = (*(const Listener *const *)b)->serial;
    return (first > second) - (first < second);
}

// As in the DOM, one microtask serves all the observers that have changes, the oldest first.
void run_notification(Runtime *rt, lua_State *L, int first) {
    if (!lua_isnil(L, first)) {
        notify(rt, L);
        return;
    }
    Loop *loop = current_loop(rt);
    size_t count = loop->changed_count;
    loop->will_notify = false;
    Listener **observers = lua_newuserdatauv(L, count * sizeof(Listener *), 0);
    lua_createtable(L, 0, (int)count);
    for (size_t i = 0; i < count; i++) {
        loop->changed_count--;
        values_take(rt, L, &loop->changed, 1);
        observers[i] = lua_touserdata(L, -1);
        observers[i]->is_queued = false; // so its next change is told, even if this job fails
        lua_rawsetp(L, -2, observers[i]);
    }
    qsort(observers, count, sizeof(Listener *), by_age);
    for (size_t i = 0; i < count; i++) {
        lua_rawgetp(L, -1, observers[i]);
        notify(rt, L);
        lua_pop(L, 1);
    }
}

// Pops a change.
static void record(Runtime *rt, lua_State *L, Listener *observer) {
    Loop *loop = observer->scope->loop;
    if (!loop->will_notify) {
        lua_pushnil(L);
        job_add(rt, L, &loop->root, QUEUE_MICROTASKS, ACTION_NOTIFY, 1, observer->origin);
        loop->will_notify = true;
    }
    if (!observer->is_queued) values_reserve(rt, L, &loop->changed, 1);
    if (!observer->is_queued) { // unless a finalizer has just seen to it
        lua_pushvalue(L, OBSERVER);
        values_add(L, &loop->changed, 1);
        loop->changed_count++;
        observer->is_queued = true;
    }
    while (lua_getiuservalue(L, OBSERVER, LISTENER_CHANGES) == LUA_TNIL) {
        lua_createtable(L, 1, 0);
        if (lua_getiuservalue(L, OBSERVER, LISTENER_CHANGES) == LUA_TNIL) {
            lua_pushvalue(L, -2);
            lua_setiuservalue(L, OBSERVER, LISTENER_CHANGES);
        }
        lua_pop(L, 3);
    }
    lua_insert(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int assign(lua_State *L) {
    enum { KEY = 2, NEW, OLD };
    Runtime *rt = runtime_of(L);
    lua_settop(L, NEW);
    lua_pushvalue(L, KEY);
    look_up_quietly(rt, L, OBSERVED);
    lua_pushvalue(L, KEY);
    lua_pushvalue(L, NEW);
    lua_settable(L, OBSERVED);

    lua_createtable(L, 0, 3);
    for (int index = KEY; index <= OLD; index++) {
        lua_pushvalue(L, FIELD(index - KEY));
        lua_pushvalue(L, index);
        lua_rawset(L, -3);
    }
    Listener *observer = lua_touserdata(L, OBSERVER);
    if (listener_is_live(observer)) record(rt, L, observer);
    return 0;
}

static int length(lua_State *L) {
    lua_len(L, OBSERVED);
    return 1;
}

static int next_pair(lua_State *L) {
    lua_settop(L, 2);
    return lua_next(L, lua_upvalueindex(1)) ? 2 : 0;
}

static int pairs(lua_State *L) {
    bool has_own = luaL_getmetafield(L, OBSERVED, "__pairs") != LUA_TNIL;
    lua_pushvalue(L, OBSERVED);
    if (has_own) {
        lua_call(L, 1, 3);
        return 3;
    }
    lua_pushcclosure(L, next_pair, 1);
    return 1;
}

static int disconnect(lua_State *L) {
    listener_remove(L, lua_upvalueindex(1));
    return 0;
}

static int observe(lua_State *L) {
    static const luaL_Reg metamethods[] = {
        {"__newindex", assign}, {"__len", length}, {"__pairs", pairs}, {NULL, NULL}};
    enum { TABLE = 1, FUNCTION, LISTENER, PROXY };
    Runtime *rt = runtime_of(L);
    if (!lua_istable(L, TABLE)) raise_bad_argument(L, TABLE, "table", USAGE);
    check_callable(L, FUNCTION, USAGE);
    lua_settop(L, FUNCTION);
    listener_new(rt, L, FUNCTION, LISTENER_CHANGES);

    lua_newtable(L);
    lua_createtable(L, 0, 4);
    lua_pushvalue(L, TABLE);
    lua_setfield(L, -2, "__index");
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, TABLE);
    lua_pushvalue(L, LISTENER);
    lua_pushliteral(L, "key");
    lua_pushliteral(L, "new");
    lua_pushliteral(L, "old");
    luaL_setfuncs(L, metamethods, 6);
    lua_setmetatable(L, PROXY);
    lua_pushvalue(L, LISTENER);
    lua_pushcclosure(L, disconnect, 1);
    return 2;
}

void observe_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"observe", observe}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
