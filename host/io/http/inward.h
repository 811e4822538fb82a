// Connections of libcurl to a server of this same Lua state. While they are quiet, they wait only
// for its scripts, and a spec's virtual clock may jump: see io/idle.h.
#ifndef IO_HTTP_INWARD_H
#define IO_HTTP_INWARD_H

#include "io/http/client.h"

#ifdef HAS_CURL

// These take any socket, and mind only such a one.
void inward_add(Client *client, curl_socket_t socket, const struct sockaddr *to);
void inward_note_user(Client *client, curl_socket_t socket, CURL *easy);
void inward_remove(Client *client, curl_socket_t socket);

void inward_list_idle(void *client, void (*tell)(void *user, lh_id hold), void *user);

#endif
#endif
