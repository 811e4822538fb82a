// A loop's one multi handle of libcurl, with its kept connections, driven by libuv.
#ifndef IO_HTTP_CLIENT_H
#define IO_HTTP_CLIENT_H

#include "io/http/library.h"
#include "io/opening.h"
#include "io/stream.h"

#ifdef HAS_CURL

typedef struct Client Client;

// The part of a transfer that the client knows.
typedef struct Exchange {
    Opening opening;
    Client *client;
    CURL *easy;      // NULL unless it is under way
    CURLcode result; // once `is_done`
    int socket_error;
    Stream *body; // from the response on, until it has let go
    bool is_done, is_due;
    void (*attend)(struct Exchange *exchange);
    struct Exchange *next_due;
} Exchange;

struct Client {
    Curl curl;
    Backend *io;
    CURLM *multi;                  // NULL while it has no connections
    uv_timer_t deadline, reminder; // libcurl's; for those that are due
    uv_timer_t expiry;             // of the kept connections, while none is in use
    Exchange *due;
    List inward; // see inward.h
    long active;
    int quiet, open_handles;
    bool is_inside; // of libcurl, which must not be called from its callbacks
    bool uses_tls;
};

// The loop's client, which this makes if need be. Raises if it cannot.
Client *client_get(lua_State *L, Backend *io);

// Starts `exchange->easy`. When it is done, `attend` is called.
bool client_add(Exchange *exchange);

// Stops and frees the easy handle, if there is one. Not while the client `is_inside`.
void client_remove(Exchange *exchange);

// With CURLPAUSE_RECV or CURLPAUSE_CONT. Either lets an upload that waited ask for data again.
void client_pause(Exchange *exchange, int what);

// Has `attend` called soon, from a place where both libcurl and the loop may be called.
void client_remind(Exchange *exchange);

#endif
#endif
