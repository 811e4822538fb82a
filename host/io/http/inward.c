#include "io/http/inward.h"

#ifdef HAS_CURL

#include "io/idle.h"
#include "io/request.h"

enum { END_OF_SENDING = 1 }; // SHUT_WR, which Windows calls SD_SEND

typedef struct Inward {
    List link;
    curl_socket_t socket;
    Ticket ticket;
    CURL *easy; // that waits on it, or NULL
} Inward;

void inward_add(Client *client, curl_socket_t socket, const struct sockaddr *to) {
    Ticket ticket = ticket_for_connect(client->io, to);
    Inward *inward = ticket.server ? malloc(sizeof *inward) : NULL;
    if (!inward) return;
    *inward = (Inward){.socket = socket, .ticket = ticket};
    list_init(&inward->link);
    list_add_before(&client->inward, &inward->link);
}

static Inward *find(Client *client, curl_socket_t socket) {
    for (List *link = client->inward.next; link != &client->inward; link = link->next) {
        if (LINKED(Inward, link)->socket == socket) return LINKED(Inward, link);
    }
    return NULL;
}

void inward_note_user(Client *client, curl_socket_t socket, CURL *easy) {
    Inward *inward = find(client, socket);
    if (inward) inward->easy = easy;
}

void inward_remove(Client *client, curl_socket_t socket) {
    Inward *inward = find(client, socket);
    if (inward) list_leave(&inward->link);
    free(inward);
}

void inward_list_idle(void *data, void (*tell)(void *user, lh_id hold), void *user) {
    Client *client = data;
    uv_loop_t *uv = &client->io->uv;
    // libcurl does not count its bytes. But over loopback, any in flight have made a socket ready.
    if (client->inward.next == &client->inward || uv_backend_timeout(uv) == 0 || events_wait(uv, 0))
        return;
    for (List *link = client->inward.next; link != &client->inward; link = link->next) {
        const Inward *inward = LINKED(Inward, link);
        Stream *peer = ticket_holder(client->io, inward->ticket);
        if (!peer || peer->closing) continue;
        // Kept for a server that has closed, it would hold up that server's handler for ever.
        if (!inward->easy && !lh_is_pending(client->io->loop, inward->ticket.server) &&
            stream_wants_input(peer)) {
            shutdown(inward->socket, END_OF_SENDING);
            continue;
        }
        if (stream_wants_input(peer)) idle_tell_all(&peer->reads, tell, user);
        Exchange *exchange = NULL;
        if (inward->easy)
            client->curl.easy_getinfo(inward->easy, CURLINFO_PRIVATE, (char **)&exchange);
        if (!exchange) continue;
        tell(user, exchange->opening.promise);
        if (exchange->body) idle_tell_all(&exchange->body->reads, tell, user);
    }
}

#endif
