// What deferred clean-up waits for, of the things that a cancel may hold back: a permit, or a
// promise that is doomed. SHELF_WAITS leads from its shield to them, for hurry.h.
#ifndef BIND_PROMISE_WANTS_H
#define BIND_PROMISE_WANTS_H

#include "bind/promise/promise.h"

// Something in `scope`, which may be any scope, waits for the promise at `index`.
void wants_note(Runtime *rt, lua_State *L, const Scope *scope, int index);

// Pushes the list of what the value at `index` waits for. True if one is pending: the newest such
// is pushed too. Those behind it are forgotten.
bool waits_push_newest(Runtime *rt, lua_State *L, int index);

#endif
