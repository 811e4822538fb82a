// A request is the promise of a `receive`, an `acquire` or an event's `wait`. It takes nothing for
// a wait that has been given up, by a combinator that no longer needs it or a time-out further out.
// It steps aside then: it leaves its line or gives back what it got, and is pending until a new
// waiter has it ask again.
//
// Time-outs, combinators and promises that follow it pass both on. They cannot be made pending
// again, so they are cancelled if a value has to come out of them. Nothing is given up in a promise
// that has had two waiters at once.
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

// Whether request_retract is for it. A sender in its line is among those.
static inline bool can_retract(const Promise *promise) {
    return promise->role == ROLE_IN_LINE || promise->role == ROLE_UNWRAP;
}

// It leaves its line, or its message goes back.
void request_retract(Runtime *rt, lua_State *L, int index, Promise *request);

// For an element that `asks`, before the combinator at `whole` waits for it.
void requests_add(Runtime *rt, lua_State *L, int whole, int index);

// For a combinator that `asks`, and that this element has decided.
void requests_decided(Runtime *rt, lua_State *L, int whole, const Promise *decider);

// For the promise at `index`, whose time-out has expired.
void requests_timed_out(Runtime *rt, lua_State *L, int index);

#endif
