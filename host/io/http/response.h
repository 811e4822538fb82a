// The head of a response as it arrives, and the table that a script gets.
#ifndef IO_HTTP_RESPONSE_H
#define IO_HTTP_RESPONSE_H

#include "io/backend.h"

// Adds a line as it came. A head holds a name in lower case and its value for each header, with a
// zero byte after each. False if memory ran out.
bool head_add(Bytes *head, const char *line, size_t size);

// The first value of that name, or NULL.
const char *head_find(const Bytes *head, const char *name);

// Pushes a response that has no body yet.
void response_push(lua_State *L, long status, const char *url, const Bytes *head);

#endif
