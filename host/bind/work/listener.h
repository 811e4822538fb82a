// A function that waits to be told of something, in the scope that set it: an event listener, a
// handler set with `on`, or an observer. Indices are absolute.
#ifndef BIND_WORK_LISTENER_H
#define BIND_WORK_LISTENER_H

#include "bind/work/work.h"

// User values. LISTENER_SET loses this listener when it is removed. It maps each function to its
// listener or, once a second scope has added it, to a table of its listeners by scope, which has
// their count at 1. LISTENER_BOUND is the function with its starter: see starter.h.
enum { LISTENER_FUNCTION = 1, LISTENER_SCOPE, LISTENER_SET, LISTENER_CHANGES, LISTENER_BOUND };

typedef struct Listener {
    Scope *scope; // NULL once it is removed
    uint64_t serial;
    Origin origin;
    uint32_t backlog; // events that came while it was paused, and have not run yet
    bool once, is_bound;
    bool drops_while_paused;
    bool is_queued; // an observer: it is among its loop's changed ones
} Listener;

// Pushes a listener of the current scope.
Listener *listener_new(Runtime *rt, lua_State *L, int function, int slots);

static inline bool listener_is_live(const Listener *listener) {
    return listener->scope && !scope_is_cancelled(listener->scope);
}

// Enters it in the set at `set`, which has none of its function and scope.
void listener_join(lua_State *L, int index, int set);

void listener_remove(lua_State *L, int index);

// Gives a live listener that is in no set to the root of its loop.
void listener_unscope(Runtime *rt, lua_State *L, int index);

// Removes the listeners of the scope at `index`.
void listeners_cancel(lua_State *L, int index);

// Calls a live listener with the `count` values from `first`. With `reports`, its error is uncaught
// in its scope; without, it is raised.
void listener_call(Runtime *rt, lua_State *L, int index, int first, int count, bool reports);

#endif
