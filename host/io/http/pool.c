#include "io/http/pool.h"

#ifdef HAS_CURL

#include <string.h>

static CurlConnection *take_out(Pool *pool, List *link) {
    list_leave(link);
    pool->count--;
    return LINKED(CurlConnection, link);
}

CurlConnection *pool_take(Pool *pool, const Curl *curl, const char *origin) {
    for (List *link = pool->kept.previous; link != &pool->kept; link = link->previous) {
        if (strcmp(LINKED(CurlConnection, link)->origin, origin) == 0) return take_out(pool, link);
    }
    size_t size = strlen(origin) + 1;
    CurlConnection *connection = malloc(sizeof *connection + size);
    if (!connection) return NULL;
    memcpy(connection->origin, origin, size);
    connection->share = curl->share_init();
    if (curl->share_setopt(connection->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) ==
        CURLSHE_OK)
        return connection;
    pool_close(curl, connection);
    return NULL;
}

void pool_keep(Pool *pool, CurlConnection *connection, uint64_t now) {
    connection->expiry = now + IDLE_MS;
    list_add_before(&pool->kept, &connection->link);
    pool->count++;
}

void pool_close(const Curl *curl, CurlConnection *connection) {
    if (connection) curl->share_cleanup(connection->share);
    free(connection);
}

uint64_t pool_trim(Pool *pool, const Curl *curl, long most, uint64_t now) {
    for (List *link = pool->kept.next, *next; link != &pool->kept; link = next) {
        next = link->next;
        uint64_t expiry = LINKED(CurlConnection, link)->expiry;
        if (pool->count <= most && expiry > now) return expiry - now;
        pool_close(curl, take_out(pool, link));
    }
    return 0;
}

#endif
