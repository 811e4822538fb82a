// Cancels one promise, with the work that only it stands for.
#ifndef BIND_PROMISE_WITHDRAW_H
#define BIND_PROMISE_WITHDRAW_H

#include "bind/promise/promise.h"

// Takes back the work of a pending promise, and runs its clean-up. If any of that fails, this
// pushes the first failure, with the others in its traceback, and is true.
bool promise_take_back(Runtime *rt, lua_State *L, int index, Promise *promise);

// For a promise whose turn has come in a stop of the current scope: takes its work back, and
// rejects it in silence. Failures go to the stop.
void promise_withdraw(Runtime *rt, lua_State *L, int index, Promise *promise);

// For a microjob of `scope` that will never run, whose values are the top of the stack from
// `first`. At the end of a program, `scope` is NULL.
void microjob_abandon(Runtime *rt, lua_State *L, Action action, int first, Scope *scope);

#endif
