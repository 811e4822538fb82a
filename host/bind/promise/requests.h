// A request is the promise of a `receive` or an `acquire`. It takes nothing for a wait that has
// been given up: a time-out cancels it, and when a combinator was its only waiter and no longer
// needs it, it steps aside. It then leaves its line or gives back what it got, and is pending until
// it gets another waiter and asks again. A time-out or a combinator that stands between them cannot
// be made pending again, so it is cancelled.
#ifndef BIND_PROMISE_REQUESTS_H
#define BIND_PROMISE_REQUESTS_H

#include "bind/promise/loans.h"

// Pushes a request to the Lender at `lender`.
static inline Promise *request_new(Runtime *rt, lua_State *L, int lender) {
    Promise *request = promise_new(rt, L, ROLE_NONE, SLOT_SECOND);
    request->asks = true;
    lua_pushvalue(L, lender);
    lua_setiuservalue(L, -2, SLOT_SECOND);
    return request;
}

// Whether a promise would adopt the value at `index`.
bool is_adoptable(Runtime *rt, lua_State *L, int index);

// Pops such a value. It can go back until the request has its outcome.
void request_unwrap(Runtime *rt, lua_State *L, int index, Promise *request);

// The reaction of a request, with the promise that has settled above it.
void request_react(Runtime *rt, lua_State *L, int index, Promise *request);

// For a promise of ROLE_IN_LINE or ROLE_UNWRAP: it leaves its line, or its message goes back.
void request_retract(Runtime *rt, lua_State *L, int index, Promise *request);

// For an element that `asks`, before the combinator at `whole` waits for it.
void requests_add(Runtime *rt, lua_State *L, int whole, int index);

// For a combinator that `asks`: it is locked, and gives up all elements but the one that decided
// it.
void requests_give_up(Runtime *rt, lua_State *L, int whole, const Promise *decider);

#endif
