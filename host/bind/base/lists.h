// The lists that the library makes. Other libraries must find only elements in them, so the field
// `n` comes from a metatable.
#ifndef BIND_BASE_LISTS_H
#define BIND_BASE_LISTS_H

#include "bind/base/runtime.h"

// Pushes a list that will have `length` elements.
void list_push_new(Runtime *rt, lua_State *L, int length);

// Pops an element into such a list, at the absolute index `list`.
void list_store(Runtime *rt, lua_State *L, int list, lua_Integer place, lua_Integer length);

// Whether the value at the absolute `index` is such a list.
bool is_our_list(lua_State *L, int index);

// The length of the list that a script has given as its first argument.
int check_list(Runtime *rt, lua_State *L, const char *usage);

void lists_open(Runtime *rt, lua_State *L);

#endif
