// Finds the permits that the doomed functions of a cancel hold. Scripts hand permits around freely,
// so this looks at the variables of those functions.
#ifndef BIND_PROMISE_HOLDERS_H
#define BIND_PROMISE_HOLDERS_H

#include "bind/promise/promise.h"

// For a scope that lingers. SHELF_WAITS then leads from the Line of a semaphore to those functions.
void holders_find(Runtime *rt, lua_State *L, Scope *scope);

#endif
