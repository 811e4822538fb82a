// Joins a promise to a listener that is called once: see event_wait.h.
#include "bind/promise/event_wait.h"

#include "bind/promise/waiters.h"
#include "bind/promise/weak_link.h"

// The listener's function. Its upvalue is the promise, or a weak link to that.
static int resolve_with_event(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    Promise *promise = weak_link_follow(L);
    if (!promise || promise->role != ROLE_EVENT) return 0;
    promise->role = ROLE_NONE;
    lua_insert(L, 1);
    promise_resolve(promise_runtime(promise), L, 1, promise, lua_gettop(L) - 1);
    return 0;
}

Listener *event_wait_new(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L) + 1;
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_SECOND);
    lua_pushvalue(L, index);
    lua_pushcclosure(L, resolve_with_event, 1);
    Listener *listener = listener_new(rt, L, index + 1, LISTENER_SCOPE);
    listener->once = true;
    lua_copy(L, -1, index + 1);
    lua_setiuservalue(L, index, SLOT_ROLE);
    promise->role = ROLE_EVENT;
    promise->asks = true;
    // A group does not wait for the event, but for whoever does.
    if (promise->scoped) promise_enlist_idly(rt, L, index, promise);
    return listener;
}

void event_wait_withdraw(lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    lua_getiuservalue(L, index, SLOT_ROLE);
    listener_remove(L, lua_gettop(L));
    lua_pop(L, 1);
}

// The promise, which is garbage.
static int stop_listening(lua_State *L) {
    Promise *promise = lua_touserdata(L, 1);
    if (promise->role == ROLE_EVENT) event_wait_withdraw(L, 1, promise);
    return 0;
}

// Whether a waiter only passes outcomes on, and runs no script itself.
static bool is_passive(Role role) {
    return role == ROLE_FORWARD || role == ROLE_TIMEOUT || is_combinator(role);
}

// Whether the event would run a script, through the waiters of the promise at `index`.
static bool is_observed(lua_State *L, int index) {
    lua_pushvalue(L, index);
    index = lua_gettop(L);
    const Promise *promise = lua_touserdata(L, index), *waiter;
    while ((waiter = promise_push_only_waiter(L, index, promise)) && is_passive(waiter->role)) {
        lua_replace(L, index);
        promise = waiter;
    }
    bool has_waiter = promise_has_waiter(L, index, promise, false);
    lua_settop(L, index - 1);
    return has_waiter;
}

void event_wait_follow_want(Runtime *rt, lua_State *L, int index, Promise *promise) {
    int top = lua_gettop(L);
    lua_getiuservalue(L, index, SLOT_ROLE);
    lua_getiuservalue(L, -1, LISTENER_FUNCTION);
    if (promise->is_unwanted && !is_observed(L, index))
        weak_link_push(rt, L, index, stop_listening);
    else
        lua_pushvalue(L, index);
    lua_setupvalue(L, -2, 1);
    lua_settop(L, top);
}
