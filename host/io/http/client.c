#include "io/http/client.h"

#ifdef HAS_CURL

#include "io/http/inward.h"
#include "port/descriptor.h"
#include "port/http.h"

// Options that are newer than the oldest headers. A libcurl that lacks one refuses it.
enum {
    EASY_QUICK_EXIT = CURLOPTTYPE_LONG + 322,     // CURLOPT_QUICK_EXIT, of 7.87
    MULTI_LOOKUP_THREADS = CURLOPTTYPE_LONG + 20, // CURLMOPT_RESOLVE_THREADS_MAX, of 8.20
    MULTI_QUICK_EXIT = CURLOPTTYPE_LONG + 21,     // CURLMOPT_QUICK_EXIT, of 8.20
};

// Some of libcurl's TLS libraries write in a way that raises SIGPIPE.
static void enter(Client *client) {
    client->is_inside = true;
    client->quiet = client->uses_tls ? quiet_writes_begin() : 0;
}

static void leave(Client *client) {
    if (client->quiet) quiet_writes_end(client->quiet, true);
    client->is_inside = false;
}

// ---- Connections that are kept ----

static void trim(Client *client, long most);

// With those in use, they may take a quarter of the descriptors that streams have left.
static long most_to_keep(const Client *client) {
    enum { MOST_KEPT = 1024 };
    long most = (client->io->descriptor_limit - client->io->streams) / 4 - client->active;
    return most < MOST_KEPT ? most : MOST_KEPT;
}

// The multi handle has descriptors of its own, so it goes with the last connection.
static void close_multi_if_unused(Client *client) {
    if (!client->multi || client->active > 0 || client->pool.count > 0) return;
    enter(client);
    client->curl.multi_cleanup(client->multi);
    leave(client);
    client->multi = NULL;
    uv_timer_stop(&client->deadline);
}

static void on_expiry(uv_timer_t *timer) {
    trim(timer->data, most_to_keep(timer->data));
    close_multi_if_unused(timer->data);
}

static void trim(Client *client, long most) {
    uv_update_time(&client->io->uv);
    enter(client);
    uint64_t ms = pool_trim(&client->pool, &client->curl, most, uv_now(&client->io->uv));
    leave(client);
    if (ms > 0 || (client->multi && client->active == 0))
        uv_timer_start(&client->expiry, on_expiry, ms > 0 ? ms : IDLE_MS, 0);
}

void client_close_kept(void *client) {
    trim(client, 0);
    close_multi_if_unused(client);
}

// ---- Sockets ----

typedef struct Socket {
    uv_poll_t poll; // first, for handle_close
    curl_socket_t number;
    int events;     // that libcurl waits for
    bool is_muted;  // its poll leaves out the input that libcurl waits for
    Exchange *user; // whose `socket` this is, or NULL
} Socket;

static void act(Client *client, curl_socket_t socket, int events);
static void on_ready(uv_poll_t *handle, int status, int events);

// libcurl 8.5.0 asks for input during a pause too, and would gather all that the server sends.
static int wanted_events(const Socket *socket) {
    return socket->user && socket->user->is_paused ? socket->events & ~UV_READABLE : socket->events;
}

static int poll_socket(Socket *socket) {
    socket->is_muted = wanted_events(socket) != socket->events;
    return uv_poll_start(&socket->poll, wanted_events(socket), on_ready);
}

static void on_ready(uv_poll_t *handle, int status, int events) {
    Socket *socket = (Socket *)handle;
    Client *client = handle->data;
    if (!client->io->loop) socket->events = 0; // of a lookup that has outlived the loop
    // libuv stops the handle at an error. Told that all is ready, libcurl finds the real one.
    if (status < 0) events = UV_READABLE | UV_WRITABLE;
    if (status < 0 || events & ~wanted_events(socket)) poll_socket(socket);
    events &= wanted_events(socket);
    if (!events) return;
    // Told only that it can send, libcurl 8.7 spins if the upload then pauses. With 0 it looks.
    int ready = events & UV_WRITABLE ? CURL_CSELECT_IN | CURL_CSELECT_OUT : CURL_CSELECT_IN;
    act(client, socket->number, events == UV_WRITABLE ? 0 : ready);
}

static void forget_socket(Exchange *exchange) {
    if (!exchange || !exchange->socket) return;
    exchange->socket->user = NULL;
    exchange->socket = NULL;
}

static int watch_socket(CURL *easy, curl_socket_t number, int what, void *data, void *assigned) {
    Client *client = data;
    Socket *socket = assigned;
    inward_note_user(client, number, what == CURL_POLL_REMOVE ? NULL : easy);
    if (socket) forget_socket(socket->user);
    if (what == CURL_POLL_REMOVE) {
        handle_close(socket);
        return 0;
    }
    if (!socket) {
        socket = malloc(sizeof *socket);
        if (!socket || uv_poll_init_socket(&client->io->uv, &socket->poll, number) != 0) {
            free(socket);
            return -1;
        }
        socket->poll.data = client;
        socket->number = number;
        client->curl.multi_assign(client->multi, number, socket);
    }
    socket->user = NULL;
    client->curl.easy_getinfo(easy, CURLINFO_PRIVATE, (char **)&socket->user);
    forget_socket(socket->user);
    if (socket->user) socket->user->socket = socket;
    socket->events =
        (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    return poll_socket(socket) == 0 ? 0 : -1;
}

static curl_socket_t open_socket(void *data, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)purpose;
    Exchange *exchange = data;
    if (!exchange->easy) return CURL_SOCKET_BAD; // it was given up during its lookup
    exchange->has_socket = true;
    uv_os_sock_t made;
    exchange->socket_error =
        http_socket_open(address->family, address->socktype, address->protocol, &made);
    if (!exchange->socket_error) inward_add(exchange->client, made, &address->addr);
    return made;
}

static int close_socket(void *client, curl_socket_t number) {
    inward_remove(client, number);
    return http_socket_close(number);
}

// ---- Going on ----

// Frees the exchange's easy handle, and keeps its connection if the transfer was whole.
static void discard(Exchange *exchange, CURL *easy) {
    Client *client = exchange->client;
    enter(client);
    client->curl.multi_remove_handle(client->multi, easy);
    client->curl.easy_cleanup(easy);
    forget_socket(exchange);
    if (exchange->is_done && exchange->result == CURLE_OK)
        pool_keep(&client->pool, exchange->connection, uv_now(&client->io->uv));
    else
        pool_close(&client->curl, exchange->connection);
    leave(client);
    client->active--;
    client->international -= exchange->is_international;
    trim(client, most_to_keep(client));
}

static void on_next_turn(uv_idle_t *handle);

// Whoever becomes due again meanwhile waits for the next turn, so that none can hold up the loop.
static void attend_all(Client *client) {
    Exchange *next = client->due;
    client->due = NULL;
    for (Exchange *exchange; (exchange = next); job_unref(exchange)) {
        next = exchange->next_due;
        exchange->is_due = false;
        if (exchange->opening.job.id) exchange->attend(exchange);
    }
    if (!client->due && !client->is_overdue) uv_idle_stop(&client->next_turn);
}

void client_remind(Exchange *exchange) {
    Client *client = exchange->client;
    if (exchange->is_due || !exchange->opening.job.id) return;
    exchange->is_due = true;
    exchange->next_due = client->due;
    client->due = job_ref(&exchange->opening.job);
    uv_idle_start(&client->next_turn, on_next_turn);
}

static void act(Client *client, curl_socket_t socket, int events) {
    const Curl *curl = &client->curl;
    void *locale = client->international > 0 ? http_utf8_begin() : NULL;
    enter(client);
    curl->multi_socket_action(client->multi, socket, events, &(int){0});
    leave(client);
    http_utf8_end(locale);
    for (CURLMsg *news; (news = curl->multi_info_read(client->multi, &(int){0}));) {
        Exchange *exchange;
        curl->easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, (char **)&exchange);
        exchange->is_done = true;
        exchange->result = news->data.result;
        if (exchange->easy) {
            client_remind(exchange);
        } else {
            discard(exchange, news->easy_handle);
            job_unref(exchange);
        }
    }
    attend_all(client);
}

// These two may run ahead of libuv's wait, which must then not hold up the tasks that they queued.
static void on_deadline(uv_timer_t *timer) {
    act(timer->data, CURL_SOCKET_TIMEOUT, 0);
    uv_stop(timer->loop);
}

static void on_next_turn(uv_idle_t *handle) {
    Client *client = handle->data;
    bool is_overdue = client->is_overdue && client->multi;
    client->is_overdue = false;
    if (is_overdue)
        act(client, CURL_SOCKET_TIMEOUT, 0);
    else
        attend_all(client);
    uv_stop(handle->loop);
}

// No timer serves for 0 ms: libuv 1.44 never leaves one that sets itself again.
static int set_deadline(CURLM *multi, long ms, void *data) {
    (void)multi;
    Client *client = data;
    uv_timer_stop(&client->deadline);
    client->is_overdue = ms == 0;
    if (ms <= 0) return ms == 0 ? uv_idle_start(&client->next_turn, on_next_turn) : 0;
    uv_update_time(client->deadline.loop);
    return uv_timer_start(&client->deadline, on_deadline, (uint64_t)ms, 0);
}

// ---- Transfers ----

static bool open_multi(Client *client) {
    const Curl *curl = &client->curl;
    CURLM *multi = client->multi = curl->multi_init();
    if (!multi) return false;
    curl->multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl->multi_setopt(multi, CURLMOPT_SOCKETDATA, client);
    curl->multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_deadline);
    curl->multi_setopt(multi, CURLMOPT_TIMERDATA, client);
    curl->multi_setopt(multi, CURLMOPT_MAXCONNECTS, 1L); // in each share handle
    // Lookups that were given up must hold up neither other lookups nor the exit.
    curl->multi_setopt(multi, (CURLMoption)MULTI_LOOKUP_THREADS, (long)INT32_MAX);
    curl->multi_setopt(multi, (CURLMoption)MULTI_QUICK_EXIT, 1L);
    return true;
}

static int note_lookup(void *resolver, void *reserved, void *exchange) {
    (void)resolver, (void)reserved;
    ((Exchange *)exchange)->has_lookup = true;
    return 0;
}

bool client_add(Exchange *exchange, const char *origin) {
    Client *client = exchange->client;
    const Curl *curl = &client->curl;
    if (!client->multi && !open_multi(client)) return false;
    CURL *easy = exchange->easy = curl->easy_init();
    if (!easy) return false;
    exchange->is_done = exchange->is_paused = exchange->has_lookup = exchange->has_socket = false;
    exchange->socket_error = 0;
    exchange->is_international = false;
    for (const char *at = origin; *at; at++) exchange->is_international |= (*at & 0x80) != 0;
    client->international += exchange->is_international;
    client->active++;
    trim(client, most_to_keep(client) + 1); // with the one that this may take
    exchange->connection = pool_take(&client->pool, curl, origin);
    if (!exchange->connection) return false;
    curl->easy_setopt(easy, CURLOPT_SHARE, exchange->connection->share);
    curl->easy_setopt(easy, CURLOPT_PRIVATE, exchange);
    curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl->easy_setopt(easy, CURLOPT_OPENSOCKETDATA, exchange);
    curl->easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl->easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, client);
    if (curl->easy_setopt(easy, (CURLoption)EASY_QUICK_EXIT, 1L) != CURLE_OK) {
        curl->easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, note_lookup);
        curl->easy_setopt(easy, CURLOPT_RESOLVER_START_DATA, exchange);
    }
    return curl->multi_add_handle(client->multi, easy) == CURLM_OK;
}

// Before 7.87, freeing an easy handle waits for its lookup. Such a handle is left to run, with a
// reference to its exchange, until open_socket makes it fail.
void client_remove(Exchange *exchange) {
    CURL *easy = exchange->easy;
    if (!easy) return;
    exchange->easy = NULL;
    if (exchange->has_lookup && !exchange->has_socket && !exchange->is_done)
        job_ref(&exchange->opening.job);
    else
        discard(exchange, easy);
}

void client_resume(Exchange *exchange) {
    if (!exchange->easy || exchange->is_done) return;
    Client *client = exchange->client;
    enter(client);
    client->curl.easy_pause(exchange->easy, exchange->is_paused ? CURLPAUSE_RECV : CURLPAUSE_CONT);
    leave(client);
    if (exchange->socket && exchange->socket->is_muted) poll_socket(exchange->socket);
}

// ---- The client ----

// An easy handle that is still active waits for its lookup, and so would freeing it. It is left
// behind, with the multi handle and the client that it points to.
static void on_closed(uv_handle_t *handle) {
    Client *client = handle->data;
    if (--client->open_handles == 0 && client->active == 0) free(client);
}

// Every transfer has been stopped by now.
static void client_close(void *data) {
    Client *client = data;
    attend_all(client);
    client_close_kept(client);
    uv_close((uv_handle_t *)&client->expiry, on_closed);
    uv_close((uv_handle_t *)&client->deadline, on_closed);
    uv_close((uv_handle_t *)&client->next_turn, on_closed);
}

Client *client_get(lua_State *L, Backend *io) {
    backend_check(L, io);
    if (io->http.data) return io->http.data;
    Curl curl;
    curl_load(L, &curl);
    Client *client = malloc(sizeof *client);
    if (!client) {
        luaL_error(L, "not enough memory");
        return NULL;
    }
    *client = (Client){.curl = curl, .io = io, .open_handles = 3};
    uv_timer_init(&io->uv, &client->deadline);
    uv_timer_init(&io->uv, &client->expiry);
    uv_idle_init(&io->uv, &client->next_turn);
    client->deadline.data = client->expiry.data = client->next_turn.data = client;
    list_init(&client->pool.kept);
    list_init(&client->inward);
    io->http.list_idle = inward_list_idle;
    io->http.close = client_close;
    io->http.close_kept = client_close_kept;
    io->http.data = client;
    return client;
}

#endif
