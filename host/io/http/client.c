#include "io/http/client.h"

#ifdef HAS_CURL

#include "io/http/inward.h"
#include "port/descriptor.h"
#include "port/http.h"

enum {
    IDLE_CONNECTIONS = 16, // kept beyond as many as are in use
    IDLE_MS = 4000,        // until they are closed, as in Node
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

static void attend_all(Client *client) {
    for (Exchange *exchange; (exchange = client->due); job_unref(exchange)) {
        client->due = exchange->next_due;
        exchange->is_due = false;
        if (exchange->opening.job.id) exchange->attend(exchange);
    }
    uv_timer_stop(&client->reminder);
}

static void act(Client *client, curl_socket_t socket, int events) {
    const Curl *curl = &client->curl;
    enter(client);
    curl->multi_socket_action(client->multi, socket, events, &(int){0});
    for (CURLMsg *news; (news = curl->multi_info_read(client->multi, &(int){0}));) {
        Exchange *exchange;
        curl->easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, (char **)&exchange);
        exchange->is_done = true;
        exchange->result = news->data.result;
        client_remind(exchange);
    }
    leave(client);
    attend_all(client);
}

// A timer may fire ahead of libuv's wait, which must then not hold up the tasks that it queued.
static void on_timer(uv_timer_t *timer) {
    Client *client = timer->data;
    if (timer == &client->deadline)
        act(client, CURL_SOCKET_TIMEOUT, 0);
    else
        attend_all(client);
    uv_stop(timer->loop);
}

void client_remind(Exchange *exchange) {
    Client *client = exchange->client;
    if (exchange->is_due || !exchange->opening.job.id) return;
    exchange->is_due = true;
    exchange->next_due = client->due;
    client->due = job_ref(&exchange->opening.job);
    uv_timer_start(&client->reminder, on_timer, 0, 0);
}

static int set_deadline(CURLM *multi, long ms, void *data) {
    (void)multi;
    Client *client = data;
    if (ms > 0) uv_update_time(client->deadline.loop);
    return ms < 0 ? uv_timer_stop(&client->deadline)
                  : uv_timer_start(&client->deadline, on_timer, (uint64_t)ms, 0);
}

typedef struct Socket {
    uv_poll_t poll; // first, for handle_close
    curl_socket_t number;
    int events;
} Socket;

static void on_ready(uv_poll_t *handle, int status, int events) {
    Socket *socket = (Socket *)handle;
    // libuv stops the handle at an error. Told that all is ready, libcurl finds the real one.
    if (status < 0) uv_poll_start(handle, events = socket->events, on_ready);
    act(handle->data, socket->number,
        (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
            (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int watch_socket(CURL *easy, curl_socket_t number, int what, void *data, void *assigned) {
    Client *client = data;
    Socket *socket = assigned;
    inward_note_user(client, number, what == CURL_POLL_REMOVE ? NULL : easy);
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
    socket->events =
        (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    return uv_poll_start(&socket->poll, socket->events, on_ready) == 0 ? 0 : -1;
}

static curl_socket_t open_socket(void *data, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)purpose;
    Exchange *exchange = data;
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

static bool open_multi(Client *client) {
    const Curl *curl = &client->curl;
    CURLM *multi = client->multi = curl->multi_init();
    if (!multi) return false;
    curl->multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl->multi_setopt(multi, CURLMOPT_SOCKETDATA, client);
    curl->multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_deadline);
    curl->multi_setopt(multi, CURLMOPT_TIMERDATA, client);
    return true;
}

// libcurl has no other way to close the connections that it keeps.
static void close_multi(Client *client) {
    if (!client->multi) return;
    enter(client);
    client->curl.multi_cleanup(client->multi);
    leave(client);
    client->multi = NULL;
    uv_timer_stop(&client->deadline);
}

static void on_expiry(uv_timer_t *timer) { close_multi(timer->data); }

bool client_add(Exchange *exchange) {
    Client *client = exchange->client;
    const Curl *curl = &client->curl;
    exchange->is_done = false;
    client->active++;
    uv_timer_stop(&client->expiry);
    if (!client->multi && !open_multi(client)) return false;
    curl->multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, client->active + IDLE_CONNECTIONS);
    curl->easy_setopt(exchange->easy, CURLOPT_PRIVATE, exchange);
    curl->easy_setopt(exchange->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl->easy_setopt(exchange->easy, CURLOPT_OPENSOCKETDATA, exchange);
    curl->easy_setopt(exchange->easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl->easy_setopt(exchange->easy, CURLOPT_CLOSESOCKETDATA, client);
    return curl->multi_add_handle(client->multi, exchange->easy) == CURLM_OK;
}

void client_remove(Exchange *exchange) {
    if (!exchange->easy) return;
    Client *client = exchange->client;
    enter(client);
    if (client->multi) client->curl.multi_remove_handle(client->multi, exchange->easy);
    client->curl.easy_cleanup(exchange->easy);
    leave(client);
    exchange->easy = NULL;
    if (--client->active == 0) uv_timer_start(&client->expiry, on_expiry, IDLE_MS, 0);
}

void client_pause(Exchange *exchange, int what) {
    if (!exchange->easy || exchange->is_done) return;
    enter(exchange->client);
    exchange->client->curl.easy_pause(exchange->easy, what);
    leave(exchange->client);
}

static void on_closed(uv_handle_t *timer) {
    Client *client = timer->data;
    if (--client->open_handles == 0) free(client);
}

// Every transfer has been stopped by now.
static void client_close(void *data) {
    Client *client = data;
    attend_all(client);
    close_multi(client);
    uv_close((uv_handle_t *)&client->expiry, on_closed);
    uv_close((uv_handle_t *)&client->deadline, on_closed);
    uv_close((uv_handle_t *)&client->reminder, on_closed);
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
    uv_timer_init(&io->uv, &client->reminder);
    uv_timer_init(&io->uv, &client->expiry);
    client->deadline.data = client->reminder.data = client->expiry.data = client;
    list_init(&client->inward);
    io->http.list_idle = inward_list_idle;
    io->http.close = client_close;
    io->http.data = client;
    return client;
}

#endif
