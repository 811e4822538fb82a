// A value on its way to a waiter arrives, or it goes back.
//
// A line that was read, a message or a permit is lent to its promise. The loan ends when a script
// is given the values, by that promise or by one that has carried them on, as a time-out does. If
// the scope is cancelled first, they go back to where they came from, and those promises count as
// cancelled. Outside every scope nothing is cancelled, so there a loan has no task, and serves only
// requests.h.
#ifndef BIND_PROMISE_LOANS_H
#define BIND_PROMISE_LOANS_H

#include "bind/promise/promise.h"

typedef struct LenderType {
    lua_CFunction ask;       // lender, request: fulfils the request, or lines it up
    lua_CFunction take_back; // lender, the promise's number, values
    lua_CFunction line_of;   // a permit -> the Line of those who wait for it, if it is out
} LenderType;

// The start of the userdata of a channel or a permit.
typedef struct Lender {
    const LenderType *type;
    Runtime *rt;
    size_t loans;
    TaskRef task;    // of one of those that have one; they are a circle
    uint32_t holder; // the number of the async function that was the last to take its values
} Lender;

// As promise_resolve, for values that it would not adopt. In its SLOT_SECOND is who takes them
// back: a Lender, or a Native as a light userdata. Returns whether there is a loan.
bool promise_lend(Runtime *rt, lua_State *L, int index, Promise *promise, int count);

// The values go back, and the promises that had them count as cancelled.
void loan_give_back(Runtime *rt, lua_State *L, int index, Promise *promise);

// Pops a promise's lender and `count` values, and hands them back.
void lender_take_back(Runtime *rt, lua_State *L, const Promise *promise, int count);

// For a promise whose waiter has been dropped, so that neither its error nor its values are lost.
void promise_orphan(Runtime *rt, lua_State *L, int index, Promise *promise);

// The scope of one of its loans that is paused, or NULL.
Scope *lender_find_paused(const Lender *lender);

// A permit that the async function has taken and now returns is on its way again. This is for its
// top `count` values, with which the promise at `carrier` will be fulfilled.
void loans_renew(Runtime *rt, lua_State *L, const Promise *function, int count, int carrier);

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
