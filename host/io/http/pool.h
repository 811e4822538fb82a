// The connections that are kept between requests. libcurl has a cache for them, but no way to close
// one that is idle, and a request gives up after five that prove dead. So each connection has a
// cache of its own, in a share handle, and the choice among them is made here.
#ifndef IO_HTTP_POOL_H
#define IO_HTTP_POOL_H

#include "io/http/library.h"

#ifdef HAS_CURL

enum { IDLE_MS = 4000 }; // for which a connection is kept, as in Node

typedef struct CurlConnection {
    List link;
    CURLSH *share;   // empty until libcurl connects, and after the server has closed
    uint64_t expiry; // while it is kept, on libuv's clock
    char origin[];
} CurlConnection;

typedef struct Pool {
    List kept; // the oldest first
    long count;
} Pool;

// The newest that is kept for that origin, or else a new one. NULL if memory ran out.
CurlConnection *pool_take(Pool *pool, const Curl *curl, const char *origin);

// No easy handle may use the connection any more. Closing takes NULL too.
void pool_keep(Pool *pool, CurlConnection *connection, uint64_t now);
void pool_close(const Curl *curl, CurlConnection *connection);

// Closes those that have expired, and the oldest beyond `most`. Returns the milliseconds until the
// next expires, or 0 if none is left.
uint64_t pool_trim(Pool *pool, const Curl *curl, long most, uint64_t now);

#endif
#endif
