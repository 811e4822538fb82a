// A socket that listens, and hands each connection to a Lua function.
#ifndef IO_SERVER_H
#define IO_SERVER_H

#include "io/job.h"

// Replaces the handler on top of the stack with a server, which takes `*fd` as stream_push does.
// Returns 0 or an error.
int server_push(lua_State *L, Backend *io, int *fd);

#endif
