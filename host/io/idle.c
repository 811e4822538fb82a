#include "io/idle.h"

#include "io/request.h"

#include <string.h>

static bool leads_to(const struct sockaddr *address, const Door *door) {
    const struct sockaddr *own = (const struct sockaddr *)&door->address;
    // The port has the same place in both kinds of address.
    if (((const struct sockaddr_in *)address)->sin_port != ((struct sockaddr_in *)own)->sin_port)
        return false;
    char to[64] = "", at[64] = "";
    uv_ip_name(address, to, sizeof to);
    uv_ip_name(own, at, sizeof at);
    return strcmp(to, at) == 0 || (strcmp(at, "::") == 0 && strcmp(to, "::1") == 0) ||
           (strspn(at, "0.:") == strlen(at) && strncmp(to, "127.", 4) == 0);
}

Ticket ticket_for_connect(Backend *io, const struct sockaddr *address, const char *path) {
    for (List *link = io->doors.next; link != &io->doors; link = link->next) {
        Door *door = LINKED(Door, link);
        if (door->path ? !address && strcmp(door->path, path) == 0
                       : address && leads_to(address, door))
            return (Ticket){door->server->id, ++door->connects};
    }
    return (Ticket){0};
}

Ticket ticket_for_accept(Door *door) {
    return door->accepts < door->connects ? (Ticket){door->server->id, ++door->accepts}
                                          : (Ticket){0};
}

void ticket_give(Stream *stream, Ticket ticket) {
    stream->ticket = ticket;
    if (ticket.server && stream->driver) list_add_before(&stream->job.io->paired, &stream->link);
}

// Only a spec comes here, so other programs never search. A ticket is used once.
static void find_twin(Stream *stream, List *end) {
    for (List *link = stream->link.next; link != end && stream->ticket.server; link = link->next) {
        Stream *other = LINKED(Stream, link);
        if (other->ticket.server != stream->ticket.server ||
            other->ticket.number != stream->ticket.number)
            continue;
        stream->twin = other;
        other->twin = stream;
        stream->ticket = other->ticket = (Ticket){0};
    }
}

void idle_tell_all(List *requests, void (*tell)(void *user, lh_id hold), void *user) {
    for (List *link = requests->next; link != requests; link = link->next)
        tell(user, LINKED(Request, link)->job.id);
}

void idle_list(void *backend, void (*tell)(void *user, lh_id hold), void *user) {
    Backend *io = backend;
    if (io->http.list_idle) io->http.list_idle(io->http.data, tell, user);
    for (List *link = io->doors.next; link != &io->doors; link = link->next) {
        const Door *door = LINKED(Door, link);
        if (door->accepts == door->connects) tell(user, door->server->id);
    }
    for (List *link = io->paired.next; link != &io->paired; link = link->next) {
        Stream *stream = LINKED(Stream, link);
        find_twin(stream, &io->paired);
        Stream *twin = stream->twin;
        if (!twin || twin->closing) continue;
        if (stream->received == twin->accepted && !twin->write_error && stream_wants_input(stream))
            idle_tell_all(&stream->reads, tell, user);
        if (stream->keeps_alive && !request_first(&twin->reads)) {
            tell(user, stream->job.id);
            idle_tell_all(&stream->writes, tell, user);
            idle_tell_all(&stream->closes, tell, user);
        }
    }
}
