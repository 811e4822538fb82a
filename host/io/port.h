// A port is one end of a channel as Lua sees it: a worker to its parent, the parent to a worker.
#ifndef IO_PORT_H
#define IO_PORT_H

#include "io/channel.h"

// Pushes a worker, and returns its channel, which has no thread yet.
WorkerChannel *port_push_worker(lua_State *L, Backend *io);

void port_push_parent(lua_State *L, Backend *io, WorkerChannel *channel);

#endif
