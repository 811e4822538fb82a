// A host's hold and an event's listener each keep a promise alive. While nobody wants that promise,
// they have a weak link to it instead, so that a wait that has lost a race leaves nothing behind.
#ifndef BIND_PROMISE_WEAK_LINK_H
#define BIND_PROMISE_WEAK_LINK_H

#include "bind/promise/promise.h"

// Pushes the weak link to the promise at `index`. Once that is garbage, `on_garbage` is called with
// the promise.
void weak_link_push(Runtime *rt, lua_State *L, int index, lua_CFunction on_garbage);

// Replaces the link on top with its promise, or with nil if that is gone, and returns it. Leaves a
// promise or nil as it is. Cannot raise.
Promise *weak_link_follow(lua_State *L);

void weak_links_open(Runtime *rt, lua_State *L);

#endif
