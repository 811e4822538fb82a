// Suspends an async function until what it awaits has settled.
#ifndef BIND_PROMISE_AWAIT_H
#define BIND_PROMISE_AWAIT_H

#include "bind/promise/async.h"

// The function that scripts call.
int await_value(lua_State *L);

#endif
