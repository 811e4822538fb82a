// A value on its way to a waiter arrives, or it goes back.
//
// A line that was read, a message or a permit is lent to its promise. The loan ends when a script
// is given the values, by that promise or by one that has carried them on, as a time-out does. If
// the scope is cancelled first, they go back to where they came from, and those promises count as
// cancelled. Outside every scope nothing is cancelled, so there is no loan.
#ifndef BIND_PROMISE_LOANS_H
#define BIND_PROMISE_LOANS_H

#include "bind/promise/promise.h"

// As promise_resolve. Below the values is who takes them back, which is popped too: a function, or
// a Native as a light userdata. Returns whether that is kept.
bool promise_lend(Runtime *rt, lua_State *L, int index, Promise *promise, int count);

// For the TASK_LOAN of a scope that is cancelled.
void loan_give_back(Runtime *rt, lua_State *L, TaskRef loan);

int promise_take_rare_values(lua_State *L, int index, Promise *promise);

// Pushes the values of a fulfilled promise for a script of the current scope, and returns their
// count.
static inline int promise_take_values(lua_State *L, int index, Promise *promise) {
    if (UNLIKELY(promise->arity != ARITY_ONE || promise->lent))
        return promise_take_rare_values(L, index, promise);
    lua_getiuservalue(L, index, SLOT_RESULT);
    return 1;
}

// The same, for the promise of the current scope at `carrier`, which will be fulfilled with them.
int promise_carry_values(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier);

// The same for a promise of ROLE_FRAME, which the carrier becomes too.
int promise_carry_frame(Runtime *rt, lua_State *L, int index, const Promise *promise,
                        Promise *carrier);

#endif
