// The waiters of a pending promise. One stands in SLOT_WAITERS, and several in a table there. A
// promise that `asks` also has its sources in that table: the requests that it waits for, or the
// promises through which it does. So a change in what is wanted can travel back to the requests.
#ifndef BIND_PROMISE_WAITERS_H
#define BIND_PROMISE_WAITERS_H

#include "bind/promise/promise.h"

// The table starts with the length at which it is next swept, and rt->waiters_spent as it was last
// swept. The sources are false, one promise, or a table of elements by their place.
enum { SWEEP_LENGTH = 1, SWEEP_SPENT, WAITERS_SOURCES, FIRST_WAITER };

// How many calls of nextFrame get the same promise.
#define FRAME_SHARERS 128

// Gives the promise its table, unless it has one or has settled.
void waiters_make_table(const Runtime *rt, lua_State *L, int index, Promise *promise);

// Pops a waiter into that table.
void waiters_add(Runtime *rt, lua_State *L, int index);

// Pushes each of its waiters in turn: start with 0, and pass what this returns until that is 0.
lua_Integer promise_next_waiter(lua_State *L, int index, const Promise *promise, lua_Integer last);

// Returns the waiter on top, or NULL if it would do nothing when woken. An element is replaced with
// the combinator or group that it stands for.
Promise *waiter_if_live(lua_State *L);

// Pushes and returns the one live waiter, or else returns NULL.
Promise *promise_push_only_waiter(lua_State *L, int index, const Promise *promise);

// Whether a pending promise has a live waiter. With `must_want`, that must also be neither paused
// nor unwanted.
bool promise_has_waiter(lua_State *L, int index, const Promise *promise, bool must_want);

// Pushes the sources of a pending promise, and returns their type.
int promise_push_sources(lua_State *L, int index, const Promise *promise);

// Tells the waiter on top that the promise at `source_index`, which asks, is one of its sources.
void waiter_link(Runtime *rt, lua_State *L, int source_index);

// With this many, the driver settles the doubts between two jobs, or a checkpoint that loses race
// after race would keep them all.
#define MANY_DOUBTS 1024

// Has the agenda work out anew whether a promise that asks is wanted: see wants.h.
void promise_doubt(Runtime *rt, lua_State *L, int index, Promise *promise);

// Doubts the sources in the table of waiters on top.
void waiters_doubt_sources(Runtime *rt, lua_State *L);

// The same for a promise.
void promise_doubt_sources(Runtime *rt, lua_State *L, int index, const Promise *promise);

#endif
