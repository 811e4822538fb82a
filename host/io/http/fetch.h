// The function `fetch` of loophost.http.
#ifndef IO_HTTP_FETCH_H
#define IO_HTTP_FETCH_H

#include "io/backend.h"

// Its upvalue is the back end. The first call loads libcurl, and raises if there is none.
int http_fetch(lua_State *L);

#endif
