// The head of a response as it arrives, and the table that a script gets.
#ifndef IO_HTTP_RESPONSE_H
#define IO_HTTP_RESPONSE_H

#include "io/backend.h"

// Adds a line as it came. A head holds a name in lower case and its value for each header, with a
// zero byte after each. False if memory ran out.
bool head_add(Bytes *head, const char *line, size_t size);

// The next value of that name after the value `previous`, or with NULL the first. NULL if none.
const char *head_find(const Bytes *head, const char *name, const char *previous);

// Whether all the lengths that the head states are one and the same number.
bool head_has_one_length(const Bytes *head);

// Pushes a response that has no body yet, and returns the Packing of that body.
lua_Integer response_push(lua_State *L, long status, const char *url, const Bytes *head);

#endif
