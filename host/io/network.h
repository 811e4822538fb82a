// The network in memory. In a scenario of a spec, a connection to a server of that same scenario is
// a pair of buffers behind ordinary streams, and the kit decides when their bytes arrive.
#ifndef IO_NETWORK_H
#define IO_NETWORK_H

#include "io/idle.h"
#include "io/stream.h"

typedef struct Network Network;
typedef struct End End; // of a connection

// The state's network, if a scenario on a simulated clock is running; else NULL. May raise.
Network *network_find(lua_State *L, Backend *io);

// What stands for that scenario in the Endpoint of its servers.
const void *network_scenario(const Network *network, Backend *io);

// Whether the run is one of a search, in which what the network does can come at any time.
bool network_varies(const Network *network, Backend *io);

// Connects to `endpoint`, as `address` or with NULL by its path, and later runs the task of
// `attempt`, whose `error` may be set. With no endpoint it only runs that task. NULL if memory ran
// out.
End *network_connect(Network *network, IoJob *attempt, Endpoint *endpoint,
                     const struct sockaddr *address);

// The server's end of the next connection that waits at the endpoint, which must have one.
End *network_accept(Network *network, Endpoint *endpoint);

// For a server that closes: resets the connections that it has yet to accept.
void network_close_endpoint(Network *network, const Endpoint *endpoint);

// Pushes a stream. Once nothing can raise, it takes the end and leaves NULL.
Stream *network_push(lua_State *L, Backend *io, End **end, int flags);

// Closes an end that has no stream, or does nothing with NULL.
void network_drop(End *end);

// As conduit_push_peer; 0 for a stream of another driver.
int network_push_peer(lua_State *L, const Stream *stream);

#endif
