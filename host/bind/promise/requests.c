#include "bind/promise/requests.h"

#include "bind/base/links.h"
#include "bind/promise/asking.h"
#include "bind/promise/event_wait.h"
#include "bind/promise/line.h"
#include "bind/promise/rejections.h"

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
    if (message->state == FULFILLED) {
        promise_lend(rt, L, index, request, promise_take_values(L, index + 1, message));
        return;
    }
    // It keeps its role, as the message can go back until a script has seen the failure.
    links_add(rt, L, SHELF_REQUESTS, index, index + 1);
    promise_peek_failure(L, index + 1);
    promise_reject(rt, L, index, request);
}

void request_retract(Runtime *rt, lua_State *L, int index, Promise *request) {
    if (request->role == ROLE_IN_LINE) {
        line_leave(L, index, request);
        return;
    }
    request->role = ROLE_NONE;
    int message_index = lua_gettop(L) + 2;
    lua_getiuservalue(L, index, SLOT_SECOND);
    if (links_take(rt, L, SHELF_REQUESTS, index))
        lua_rawgeti(L, -1, 1);
    else
        lua_getiuservalue(L, index, SLOT_ROLE);
    lua_replace(L, message_index);
    Promise *message = to_promise(rt, L, message_index);
    if (!message) { // a finalizer has cancelled the request
        lua_pop(L, 2);
        return;
    }
    if (message->state == PENDING) promise_unsubscribe(L, message_index, message, request);
    rejection_orphan(rt, L, message_index, message);
    lender_take_back(rt, L, request, 1);
}

void requests_add(Runtime *rt, lua_State *L, int whole, int index) {
    promise_ask_again(rt, L, index, lua_touserdata(L, index));
    links_add(rt, L, SHELF_REQUESTS, whole, index);
    ((Promise *)lua_touserdata(L, whole))->asks = true;
}

static bool may_give_up(const Promise *promise) { return promise->asks && !promise->is_shared; }

static bool has_message(const Promise *request) {
    return request->role == ROLE_LENT ||
           (request->role == ROLE_UNWRAP && request->state == REJECTED && !request->seen);
}

static void step_aside(Runtime *rt, lua_State *L, int index, Promise *request) {
    // A finalizer may have waited for it meanwhile, or cancelled it.
    if (request->is_shared || promise_is_cancelled(request)) return;
    if (request->member) member_drop(rt, request->member);
    request->member = 0;
    request->role = ROLE_ASIDE;
    if (request->state == PENDING) return;
    request->state = PENDING;
    request->arity = ARITY_NONE;
    request->handled = false;
    clear_slot(L, index, SLOT_WAITERS);
    clear_slot(L, index, SLOT_ROLE);
}

static bool give_up_elements(Runtime *rt, lua_State *L, int index, const Promise *decider,
                             int depth);

static void give_back_carried(Runtime *rt, lua_State *L, int index) {
    int list = lua_gettop(L) + 1;
    for (lua_Integer i = links_push(rt, L, SHELF_LOAN_LINKS, index); i > 0; i--, lua_pop(L, 1)) {
        lua_rawgeti(L, list, i);
        Promise *lent = lua_touserdata(L, -1);
        if (lent->role == ROLE_LENT && !lent->is_shared) loan_give_back(rt, L, list + 1, lent);
    }
}

// For a promise whose one waiter has given up. Returns whether something had to come out of it, so
// that it is cancelled, or about to be.
static bool give_up(Runtime *rt, lua_State *L, int index, int depth) {
    Promise *promise = lua_touserdata(L, index);
    if (!may_give_up(promise) || depth > MOST_WRAPPERS) return false;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int top = lua_gettop(L);
    bool is_emptied = has_message(promise);
    if (is_emptied) {
        (promise->role == ROLE_LENT ? loan_give_back : request_retract)(rt, L, index, promise);
    } else if (promise->state == REJECTED) {
        // A message's failure must not end in a loser.
        if (promise->role < ROLE_ALL) rejection_orphan(rt, L, index, promise);
    } else if (promise->state == FULFILLED) {
        if (promise->lent) give_back_carried(rt, L, index);
        is_emptied = promise->state != FULFILLED;
    } else if (can_retract(promise) || promise->role == ROLE_CANCELLABLE) {
        if (can_retract(promise))
            request_retract(rt, L, index, promise);
        else
            event_wait_loosen(rt, L, index);
        if (promise->state == PENDING && !promise->locked) step_aside(rt, L, index, promise);
    } else if (promise->role >= ROLE_ALL) {
        is_emptied = !promise->locked && give_up_elements(rt, L, index, NULL, depth);
        if (is_emptied) promise_cancel(rt, L, index, promise);
    } else if (promise_push_wrapped(L, index, promise)) {
        is_emptied = give_up(rt, L, top + 1, depth + 1);
    }
    lua_settop(L, top);
    return is_emptied;
}

// Returns whether the combinator is locked now, and so waits for none of them any more.
static bool give_up_elements(Runtime *rt, lua_State *L, int index, const Promise *decider,
                             int depth) {
    Promise *whole = lua_touserdata(L, index);
    int list = lua_gettop(L) + 1;
    lua_Integer count = links_push(rt, L, SHELF_REQUESTS, index);
    for (lua_Integer i = count; i > 0; i--, lua_pop(L, 1)) {
        lua_rawgeti(L, list, i);
        Promise *element = lua_touserdata(L, -1);
        bool is_request = has_message(element);
        if (element == decider || !give_up(rt, L, list + 1, depth + 1)) continue;
        whole->locked = true;
        if (is_request) step_aside(rt, L, list + 1, element);
    }
    for (lua_Integer i = count; whole->locked && i > 0; i--, lua_pop(L, 1)) {
        lua_rawgeti(L, list, i);
        Promise *element = lua_touserdata(L, -1);
        if (element != decider) element->has_waiter = false;
    }
    if (whole->locked) links_take(rt, L, SHELF_REQUESTS, index);
    lua_settop(L, list - 1);
    return whole->locked;
}

void requests_decided(Runtime *rt, lua_State *L, int whole, const Promise *decider) {
    ((Promise *)lua_touserdata(L, whole))->locked = true;
    give_up_elements(rt, L, whole, decider, 0);
}

void requests_timed_out(Runtime *rt, lua_State *L, int index) {
    give_up(rt, L, index, 0);
    ((Promise *)lua_touserdata(L, index))->has_waiter = false;
}
