// What a promise does once the one that it waits for has settled, and the resolving functions.
#ifndef BIND_PROMISE_REACTIONS_H
#define BIND_PROMISE_REACTIONS_H

#include "bind/promise/promise.h"

// Pushes resolve, and with `count` 2 also reject.
void promise_push_resolvers(lua_State *L, int index, int count);

// Pushes the onCancel of Promise.new.
void promise_push_on_cancel(lua_State *L, int index);

// Pops a function, which is called if the promise is cancelled or its only time-out expires.
void promise_add_on_cancel(Runtime *rt, lua_State *L, int index, Promise *promise);

// The jobs. Their values are the top of the stack from `first`; traceback_handler is just below.

void run_adoption(Runtime *rt, lua_State *L, int first);

// The job of a promise whose source, which is above it, has settled.
void promise_react(Runtime *rt, lua_State *L, int index, Promise *promise, Promise *source);

#endif
