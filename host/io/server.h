// A socket that listens, and hands each connection to a Lua function.
#ifndef IO_SERVER_H
#define IO_SERVER_H

#include "io/job.h"

// Listens at `address`, or with NULL at `path`, for the handler on top of the stack. Pushes the
// server and returns 0, or pushes nothing and returns an error.
int server_push(lua_State *L, Backend *io, const struct sockaddr *address, const char *path);

#endif
