// A loop's one multi handle of libcurl, with its kept connections, driven by libuv.
#ifndef IO_HTTP_CLIENT_H
#define IO_HTTP_CLIENT_H

#include "io/http/pool.h"
#include "io/opening.h"
#include "io/stream.h"

#ifdef HAS_CURL

typedef struct Client Client;

// The part of a transfer that the client knows.
typedef struct Exchange {
    Opening opening;
    Client *client;
    CURL *easy;                 // NULL unless it is under way
    CurlConnection *connection; // of that easy handle
    struct Socket *socket;      // that libcurl last waited on for it, or NULL
    CURLcode result;            // once `is_done`
    int socket_error;
    Stream *body; // from the response on, until it has let go
    bool is_done, is_due, is_international;
    bool is_paused;              // it takes no more input for now
    bool has_lookup, has_socket; // the first is noted only where a lookup cannot be given up
    void (*attend)(struct Exchange *exchange);
    struct Exchange *next_due;
} Exchange;

struct Client {
    Curl curl;
    Backend *io;
    CURLM *multi; // NULL while it has no connections
    Pool pool;
    uv_timer_t deadline; // libcurl's
    uv_timer_t expiry;   // of the oldest connection that is kept
    uv_idle_t next_turn; // runs while an exchange is due, or libcurl `is_overdue`
    Exchange *due;
    List inward;                // see inward.h
    long active, international; // easy handles; those whose host has a name beyond ASCII
    int quiet, open_handles;
    bool is_inside; // of libcurl, which must not be called from its callbacks
    bool is_overdue;
    bool uses_tls;
    bool prefers_ca_file; // to the folder of authorities, which has lacked one
};

// The loop's client, which this makes if need be. Raises if it cannot.
Client *client_get(lua_State *L, Backend *io);

// Makes and starts `exchange->easy`, or returns false if memory ran out. When the transfer is done,
// `attend` is called.
bool client_add(Exchange *exchange, const char *origin);

// Stops and frees the easy handle, if there is one. Not while the client `is_inside`.
void client_remove(Exchange *exchange);

// Lets an upload that waited ask for data again, and input come unless the exchange `is_paused`.
void client_resume(Exchange *exchange);

// Has `attend` called soon, from a place where both libcurl and the loop may be called.
void client_remind(Exchange *exchange);

// Closes the connections that no request is using.
void client_close_kept(void *client);

#endif
#endif
