// A first-in, first-out line of Lua values, or of promises that wait their turn and may leave.
#ifndef BIND_PROMISE_LINE_H
#define BIND_PROMISE_LINE_H

#include "bind/promise/promise.h"

// A userdata. Its table has the elements from `first` up to `end`, with holes for those that left.
// Places wrap around in it: keys that only grew would have Lua rehash a full table for each one.
typedef struct Line {
    lua_Integer first, end, count;
    lua_Integer size; // a power of two, and at least end - first
} Line;

Line *line_push_new(lua_State *L);

// These take the line, and its absolute index.

// Pops a value that is not nil.
void line_add(lua_State *L, int index, Line *line);

// Pushes the first value, which there must be.
void line_take(lua_State *L, int index, Line *line);

// Has the promise on top wait in the line.
void line_join(lua_State *L, int index, Line *line, Promise *promise);

// The same, for one that only asks for something. A group does not wait for it, but for whoever
// does.
void line_join_idly(Runtime *rt, lua_State *L, int index, Line *line, Promise *promise);

// Pushes the first promise that is not cancelled, or returns NULL.
Promise *line_take_promise(lua_State *L, int index, Line *line);

// For a promise of ROLE_IN_LINE.
void line_leave(lua_State *L, int promise_index, Promise *promise);

#endif
