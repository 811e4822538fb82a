// What a new waiter does to a promise that `asks`: see requests.h.
#ifndef BIND_PROMISE_ASKING_H
#define BIND_PROMISE_ASKING_H

#include "bind/promise/promise.h"

// How deep in other promises a request is looked for.
#define MOST_WRAPPERS 32

static inline void promise_count_waiter(Promise *promise) {
    promise->is_shared |= promise->has_waiter;
    promise->has_waiter = true;
}

// Pushes the promise that it times or follows, or returns NULL.
static inline Promise *promise_push_wrapped(lua_State *L, int index, const Promise *promise) {
    if (promise->role != ROLE_TIMEOUT && promise->role != ROLE_FORWARD) return NULL;
    lua_getiuservalue(L, index, SLOT_ROLE);
    return lua_touserdata(L, -1);
}

// The requests that it stands for ask again, if they have stepped aside.
void promise_ask_again(Runtime *rt, lua_State *L, int index, Promise *promise);

#endif
