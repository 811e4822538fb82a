#include "bind/promise/requests.h"

#include "bind/base/links.h"
#include "bind/promise/line.h"

// How deep in time-outs and combinators a request is looked for.
#define MOST_WRAPPERS 32

bool is_adoptable(Runtime *rt, lua_State *L, int index) {
    int type = lua_type(L, index);
    if (type != LUA_TTABLE && type != LUA_TUSERDATA) return false;
    if (to_promise(rt, L, index)) return true;
    if (!push_then_method(rt, L, index)) return false;
    lua_pop(L, 1);
    return true;
}

void request_unwrap(Runtime *rt, lua_State *L, int index, Promise *request) {
    int message_index = lua_gettop(L);
    Promise *message = to_promise(rt, L, message_index);
    if (!message) { // a thenable, which must outlive the request if it goes back
        message = promise_new_in(rt, L, &current_loop(rt)->root, ROLE_NONE, SLOT_ROLE);
        lua_insert(L, message_index);
        promise_resolve(rt, L, message_index, message, 1);
    }
    // The current scope may be the sender's, which says nothing of who waits.
    if (message->scoped && !scope_is_inside(promise_scope(rt, request), message->extras->scope))
        promise_enlist(rt, L, message_index, message);
    if (request->state == PENDING) {
        request->role = ROLE_UNWRAP;
        lua_pushvalue(L, message_index);
        lua_setiuservalue(L, index, SLOT_ROLE);
        promise_subscribe(rt, L, message_index, message, index);
    }
    lua_pop(L, 1);
}

void request_react(Runtime *rt, lua_State *L, int index, Promise *request) {
    Promise *message = lua_touserdata(L, index + 1);
    lua_getiuservalue(L, index, SLOT_ROLE);
    if (request->role != ROLE_UNWRAP || lua_touserdata(L, -1) != message) return; // it went back
    request->role = ROLE_NONE;
    if (message->state == FULFILLED) {
        promise_lend(rt, L, index, request, promise_take_values(L, index + 1, message));
    } else {
        promise_take_failure(L, index + 1, message);
        promise_reject(rt, L, index, request);
    }
}

void request_retract(Runtime *rt, lua_State *L, int index, Promise *request) {
    if (request->role == ROLE_IN_LINE) {
        line_leave(L, index, request);
        return;
    }
    request->role = ROLE_NONE;
    lua_getiuservalue(L, index, SLOT_SECOND);
    lua_getiuservalue(L, index, SLOT_ROLE);
    lender_take_back(rt, L, request, 1);
}

void requests_add(Runtime *rt, lua_State *L, int whole, int index) {
    Promise *request = lua_touserdata(L, index);
    promise_expect_waiter(L, index, request);
    if (!request->asks) return;
    links_add(rt, L, SHELF_REQUESTS, whole, index);
    ((Promise *)lua_touserdata(L, whole))->asks = true;
}

// False if it is no request, or has nothing to let go of.
static bool let_go(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->role == ROLE_LENT)
        loan_give_back(rt, L, index, promise);
    else if (promise->role == ROLE_IN_LINE || promise->role == ROLE_UNWRAP)
        request_retract(rt, L, index, promise);
    else
        return false;
    return true;
}

static void step_aside(Runtime *rt, lua_State *L, int index, Promise *request) {
    // A finalizer may have waited for it meanwhile, or cancelled it.
    if (!request->asks || promise_is_cancelled(request)) return;
    if (request->member) member_drop(rt, request->member);
    request->member = 0;
    request->role = ROLE_ASIDE;
    request->state = PENDING;
    request->arity = ARITY_NONE;
    request->handled = false;
    clear_slot(L, index, SLOT_WAITERS);
    clear_slot(L, index, SLOT_ROLE);
}

static void give_up(Runtime *rt, lua_State *L, int whole, const Promise *decider, int depth);

// Pops a promise whose waiter has given up, and cancels the requests that it stands for. `is_timed`
// says that this waiter is a time-out, which has yet to hear of it.
static void cancel_requests(Runtime *rt, lua_State *L, int depth, bool is_timed) {
    int index = lua_gettop(L);
    Promise *promise = lua_touserdata(L, index);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (!promise->asks || depth > MOST_WRAPPERS) {
        // It has other waiters.
    } else if (let_go(rt, L, index, promise)) {
        promise_cancel(rt, L, index, promise);
    } else if (promise->state == FULFILLED) {
        for (lua_Integer i = links_push(rt, L, SHELF_LOAN_LINKS, index); promise->lent && i; i--) {
            lua_rawgeti(L, index + 1, i);
            cancel_requests(rt, L, MOST_WRAPPERS, false);
        }
    } else if (promise->state == PENDING && promise->role == ROLE_TIMEOUT) {
        lua_getiuservalue(L, index, SLOT_ROLE);
        cancel_requests(rt, L, depth + 1, true);
    } else if (promise->role >= ROLE_ALL && !promise->locked &&
               (is_timed ? promise_has_one_waiter : promise_is_forsaken)(L, index, promise)) {
        give_up(rt, L, index, NULL, depth);
        promise_cancel(rt, L, index, promise);
    }
    lua_settop(L, index - 1);
}

static void give_up(Runtime *rt, lua_State *L, int whole, const Promise *decider, int depth) {
    ((Promise *)lua_touserdata(L, whole))->locked = true;
    int list = lua_gettop(L) + 1, index = list + 1;
    for (lua_Integer i = links_take(rt, L, SHELF_REQUESTS, whole); i > 0; i--) {
        lua_rawgeti(L, list, i);
        Promise *element = lua_touserdata(L, index);
        if (element != decider && element->asks) {
            if (let_go(rt, L, index, element))
                step_aside(rt, L, index, element);
            else
                cancel_requests(rt, L, depth + 1, false);
        }
        lua_settop(L, list);
    }
    lua_pop(L, 1);
}

void requests_give_up(Runtime *rt, lua_State *L, int whole, const Promise *decider) {
    give_up(rt, L, whole, decider, 0);
}
