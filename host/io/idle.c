#include "io/idle.h"

#include "io/request.h"

#include <string.h>

static bool leads_to(const struct sockaddr *address, const Endpoint *endpoint) {
    const struct sockaddr *own = (const struct sockaddr *)&endpoint->address;
    // The port has the same place in both kinds of address.
    if (((const struct sockaddr_in *)address)->sin_port != ((struct sockaddr_in *)own)->sin_port)
        return false;
    char to[64] = "", at[64] = "";
    uv_ip_name(address, to, sizeof to);
    uv_ip_name(own, at, sizeof at);
    return strcmp(to, at) == 0 || (strcmp(at, "::") == 0 && strcmp(to, "::1") == 0) ||
           (strspn(at, "0.:") == strlen(at) && strncmp(to, "127.", 4) == 0);
}

Endpoint *endpoint_find(Backend *io, const struct sockaddr *address, const char *path) {
    for (List *link = io->endpoints.next; link != &io->endpoints; link = link->next) {
        Endpoint *endpoint = LINKED(Endpoint, link);
        if (endpoint->path ? !address && strcmp(endpoint->path, path) == 0
                           : address && leads_to(address, endpoint))
            return endpoint;
    }
    return NULL;
}

Ticket ticket_for_connect(Backend *io, const struct sockaddr *address) {
    Endpoint *endpoint = endpoint_find(io, address, "");
    return endpoint ? (Ticket){endpoint->server->id, ++endpoint->connects} : (Ticket){0};
}

// A peer with its ticket. It is the stream's owner, and so goes when the socket does.
typedef struct PairedPeer {
    IoJob job;
    List link;
    Ticket ticket;
    Stream *peer;
} PairedPeer;

static void forget_peer(IoJob *paired, Stream *peer, bool is_abandoned) {
    (void)peer, (void)is_abandoned;
    list_leave(&((PairedPeer *)paired)->link);
}

void ticket_give(lua_State *L, Endpoint *endpoint, Stream *peer) {
    static const IoJobType type = {.what = "paired peer", .size = sizeof(PairedPeer)};
    if (endpoint->accepts == endpoint->connects) return;
    Ticket ticket = {endpoint->server->id, ++endpoint->accepts};
    if (!peer->driver) return;
    PairedPeer *paired = job_new_unowned(L, peer->job.io, &type);
    paired->ticket = ticket;
    paired->peer = peer;
    list_add_before(&peer->job.io->paired, &paired->link);
    peer->owner = &paired->job;
    peer->on_release = forget_peer;
}

Stream *ticket_holder(Backend *io, Ticket ticket) {
    for (List *link = io->paired.next; link != &io->paired; link = link->next) {
        const PairedPeer *paired = LINKED(PairedPeer, link);
        if (paired->ticket.server == ticket.server && paired->ticket.number == ticket.number)
            return paired->peer;
    }
    return NULL;
}

void idle_tell_all(List *requests, void (*tell)(void *user, lh_id hold), void *user) {
    for (List *link = requests->next; link != requests; link = link->next)
        tell(user, LINKED(Request, link)->job.id);
}

void idle_list(void *backend, void (*tell)(void *user, lh_id hold), void *user) {
    Backend *io = backend;
    if (io->http.list_idle) io->http.list_idle(io->http.data, tell, user);
    for (List *link = io->endpoints.next; link != &io->endpoints; link = link->next) {
        const Endpoint *endpoint = LINKED(Endpoint, link);
        if (endpoint->accepts == endpoint->connects && !endpoint->waiting)
            tell(user, endpoint->server->id);
    }
}
