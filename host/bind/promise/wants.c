// Works out which promises are wanted, and tells the requests among them: see wants.h.
#include "bind/promise/wants.h"

#include "bind/promise/event_wait.h"
#include "bind/promise/holds.h"
#include "bind/promise/requests.h"
#include "bind/promise/waiters.h"

// A scope keeps a promise that is wanted, so that a cancel can doubt its sources. It lets go of an
// unwanted one, unless a stop has more to do for it. A group waits only for wanted handlers.
static void update_membership(Runtime *rt, lua_State *L, int index, Promise *promise) {
    Role role = promise->role;
    if (!promise->scoped || role == ROLE_ASYNC) return;
    if (promise->is_unwanted && role != ROLE_FINALLY && role != ROLE_REPLAY && role != ROLE_GROUP) {
        promise_leave_scope(rt, promise);
        return;
    }
    if (!promise->member) promise_enlist(rt, L, index, promise);
    bool is_handler = role == ROLE_THEN || role == ROLE_THEN_CATCH || role == ROLE_FINALLY;
    if (promise->member && !promise->is_stopped)
        task_set_idle(rt, promise->member, promise->is_unwanted || !is_handler);
}

// Whether the promise is still to be settled in the ordinary way.
static bool is_open(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_catch_up(rt, L, index, promise);
    return promise->state == PENDING && !promise->is_stopped;
}

// Works out anew whether the promise is wanted, and tells its scope, its sources and its own work.
static void settle_doubt(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->is_doubted = false;
    if (!is_open(rt, L, index, promise)) return;
    if (promise->has_unlinked_waiters) { // they were there before it began to ask
        promise->has_unlinked_waiters = false;
        for (lua_Integer at = 0; (at = promise_next_waiter(L, index, promise, at)); lua_pop(L, 1))
            waiter_link(rt, L, index);
        if (promise->state != PENDING) return;
    }
    bool is_unwanted = promise->handled && !promise_has_waiter(L, index, promise, true);
    bool has_changed = is_unwanted != promise->is_unwanted;
    promise->is_unwanted = is_unwanted;
    // Whether a request is an element of `all` also depends on who waits for its time-out.
    if (has_changed || promise->role == ROLE_TIMEOUT) promise_doubt_sources(rt, L, index, promise);
    update_membership(rt, L, index, promise);
    if (!is_open(rt, L, index, promise)) return;
    if (promise->role == ROLE_REQUEST)
        request_follow_want(rt, L, index, promise);
    else if (promise->role == ROLE_HOST && has_changed)
        hold_follow_want(rt, L, index, promise);
    else if (promise->role == ROLE_EVENT)
        event_wait_follow_want(rt, L, index, promise);
    else if (waits_for_all(promise->role))
        requests_serve_if_complete(rt, L, index, promise);
}

void wants_update(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L) + 1;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    for (; rt->doubt_count; lua_settop(L, index - 1)) {
        rt->doubt_count--;
        values_take(rt, L, &rt->doubts, 1);
        settle_doubt(rt, L, index, lua_touserdata(L, index));
    }
}

bool promise_is_wanted(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->has_unlinked_waiters |= !promise->asks;
    promise->asks = true;
    promise_doubt(rt, L, index, promise);
    wants_update(rt, L);
    return !promise->is_unwanted;
}
