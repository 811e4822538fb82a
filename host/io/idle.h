// Which real sockets wait only for scripts of this same Lua state: its servers, and the connections
// that `fetch` has to them. A spec's virtual clock may jump while nothing else is pending.
#ifndef IO_IDLE_H
#define IO_IDLE_H

#include "io/stream.h"

// A server, as the clients of its own state find it.
typedef struct Endpoint {
    List link;
    IoJob *server;
    const char *path; // or NULL
    struct sockaddr_storage address;
    int batch; // how many clients it tries for in a turn; that grows while they all succeed
    uint64_t connects, accepts; // of libcurl, which it accepts in the order in which they connect

    // For the network in memory.
    const void *scenario;         // in which it listens, or NULL
    void (*notify)(void *server); // tells it that a client waits
    int waiting;                  // such clients
    int turns;                    // how many more of them its present batch takes
    bool is_in_batch;             // a batch has begun
} Endpoint;

// The server at `address`, or with NULL at `path`; NULL if this state has none there.
Endpoint *endpoint_find(Backend *io, const struct sockaddr *address, const char *path);

// The two ends of one of libcurl's connections have the same. Zeroed, the server is a stranger.
typedef struct Ticket {
    lh_id server;
    uint64_t number;
} Ticket;

// For a connect that has started.
Ticket ticket_for_connect(Backend *io, const struct sockaddr *address);

// Gives a peer that was just accepted its ticket, if libcurl has connected. May raise.
void ticket_give(lua_State *L, Endpoint *endpoint, Stream *peer);

// The peer that has the ticket, or NULL.
Stream *ticket_holder(Backend *io, Ticket ticket);

// Tells of each request in a list of a stream.
void idle_tell_all(List *requests, void (*tell)(void *user, lh_id hold), void *user);

// lh_backend.list_idle.
void idle_list(void *backend, void (*tell)(void *user, lh_id hold), void *user);

#endif
