// A function that waits to be told of something, in the scope that set it: an event listener, a
// handler set with `on`, or an observer. Indices are absolute.
#ifndef BIND_LISTENER_H
#define BIND_LISTENER_H

#include "bind/work.h"

// User values. LISTENER_SET maps functions to listeners, and loses this one when it is removed.
enum { LISTENER_FUNCTION = 1, LISTENER_SCOPE, LISTENER_SET, LISTENER_CHANGES };

typedef struct Listener {
    Scope *scope; // NULL once it is removed
    uint64_t serial;
    Origin origin;
    bool once;
} Listener;

// Pushes a listener of the current scope.
Listener *listener_new(Runtime *rt, lua_State *L, int function, int slots);

static inline bool listener_is_live(const Listener *listener) {
    return listener->scope && !scope_is_cancelled(listener->scope);
}

void listener_remove(lua_State *L, int index);

// Removes the listeners of the scope at `index`.
void listeners_cancel(lua_State *L, int index);

// Holds the scope of a live listener.
Scope *listener_hold_scope(Runtime *rt, lua_State *L, int index);

// Calls a live listener with the `count` values from `first`. False leaves a failure.
bool listener_call(Runtime *rt, lua_State *L, int index, int first, int count);

#endif
