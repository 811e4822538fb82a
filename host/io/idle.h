// Which sockets wait only for scripts of this same Lua state. A spec's virtual clock may jump while
// nothing else is pending.
#ifndef IO_IDLE_H
#define IO_IDLE_H

#include "io/job.h"

// A server, as its own state's clients see it. It accepts them in the order in which they connect.
typedef struct Door {
    List link;
    IoJob *server;
    const char *path; // or NULL
    struct sockaddr_storage address;
    uint64_t connects, accepts;
} Door;

// The two ends of one connection have the same. Zeroed, the other end is a stranger.
typedef struct Ticket {
    lh_id server;
    uint64_t number;
} Ticket;

// For a connect that has started, to `address`, or with NULL to `path`.
Ticket ticket_for_connect(Backend *io, const struct sockaddr *address, const char *path);
Ticket ticket_for_accept(Door *door);

struct Stream;
void ticket_give(struct Stream *stream, Ticket ticket);

// Tells of each request in a list of a stream.
void idle_tell_all(List *requests, void (*tell)(void *user, lh_id hold), void *user);

// lh_backend.list_idle.
void idle_list(void *backend, void (*tell)(void *user, lh_id hold), void *user);

#endif
