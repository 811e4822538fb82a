#include "io/port.h"

#include "io/message.h"
#include "io/values.h"

#include <string.h>
#include <sys/eventfd.h>

enum { MESSAGES_PER_TURN = 1000, KEPT_BUFFER_SIZE = 64 * 1024 };

// The slots of a port's table.
enum { EVENTS = 1, EXIT_PROMISE };

typedef struct port {
    job job; // its anchor is its table
    channel *channel;
    mailbox *inbox, *outbox;
    uv_poll_t *poll; // of the inbox's bell
    bytes received;
    lh_id exit; // the promise of a worker; 0 in the port to a parent
} port;

static void port_stop(job *j) {
    port *p = (port *)j;
    handle_close(p->poll);
    if (!p->channel) return;
    mailbox_close(p->inbox);
    if (p->inbox == &p->channel->to_parent) channel_free(p->channel);
}

static void port_destroy(job *j) { bytes_free(&((port *)j)->received); }

static record record_at(const port *p, size_t offset) {
    record header;
    memcpy(&header, bytes_data(&p->received) + offset, sizeof header);
    return header;
}

// Queues a task for each record, or one for the worker's end.
static void schedule(port *p) {
    if (p->job.queued || !p->job.id) return;
    bool ended = mailbox_take(p->inbox, &p->received);
    int count = 0;
    for (size_t at = 0; at < p->received.size && count < MESSAGES_PER_TURN; count++) {
        at += sizeof(record) + record_at(p, at).size;
    }
    job_queue_many(&p->job, LH_POLL, count > 0 ? count : ended);
}

static void on_bell(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    port *p = handle->data;
    eventfd_read(p->inbox->bell, &(eventfd_t){0});
    schedule(p);
}

// Says whether the event target at index `events` has a listener for messages. As in Node, a worker
// lives while the port to its parent has one.
static bool check_listeners(lua_State *L, const port *p, int events) {
    if (!p->job.id) return false;
    bool listening = lh_has_listeners(p->job.io->loop, L, events, "message");
    if (!p->exit) lh_set_ref(p->job.io->loop, p->job.id, listening);
    return listening;
}

static int push_error(lua_State *L, const char *text, size_t size) {
    size_t length = strlen(text);
    lua_pushstring(L, text);
    wrap_error(L, "EWORKER");
    lua_pushlstring(L, text + length + 1, size - length - 1);
    lua_setfield(L, -2, "traceback");
    return 1;
}

// Delivers one record, so that each finds the listeners that the one before it left.
static void port_deliver(lua_State *L, job *j) {
    enum { TABLE = 1, TARGET };
    port *p = (port *)j;
    lh_loop *loop = j->io->loop;
    if (p->received.size == 0) {
        lua_pushinteger(L, p->channel->status);
        job_clear(L, j);
        lh_resolve(loop, L, p->exit, 1);
        return;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, j->anchor);
    lua_rawgeti(L, TABLE, EVENTS);
    record header = record_at(p, 0);
    bool is_message = header.kind == RECORD_MESSAGE;
    const char *type = is_message ? "message" : "error";
    bool heard =
        is_message ? check_listeners(L, p, TARGET) : lh_has_listeners(loop, L, TARGET, type);
    // Messages wait for a listener, until the worker has ended.
    if (!j->id || (is_message && !heard && !mailbox_take(p->inbox, &p->received))) return;

    lua_getfield(L, TARGET, "dispatchEvent");
    lua_pushvalue(L, TARGET);
    lua_pushstring(L, type);
    const char *data = bytes_data(&p->received) + sizeof header;
    int count = (is_message ? message_decode : push_error)(L, data, header.size);
    bytes_consume(&p->received, sizeof header + header.size);
    schedule(p);
    if (heard) {
        lua_call(L, count + 2, 0);
        if (!p->exit && !j->queued) check_listeners(L, p, TARGET);
    } else if (header.kind == RECORD_FAILURE) {
        lh_reject(loop, L, p->exit);
    } else if (header.kind == RECORD_REPORT) {
        make_nonfatal(L);
        lua_error(L);
    }
}

static const job_type port_type = {.what = "worker",
                                   .size = sizeof(port),
                                   .is_hold = true,
                                   .run = port_deliver,
                                   .cancel = job_abandon,
                                   .stop = port_stop,
                                   .destroy = port_destroy};

// ---- Methods ----

static const object_class worker_class, parent_class;

static port *check_port(lua_State *L) {
    return object_check(L, object_is(L, &parent_class) ? &parent_class : &worker_class);
}

static int method_post_message(lua_State *L) {
    port *p = check_port(L);
    backend_check(L, p->job.io);
    bytes *encoded = &p->job.io->encoded;
    message_encode(L, 2, encoded);
    // As in Node, a message to a worker that has ended is dropped.
    if (p->job.id && !mailbox_put(p->outbox, RECORD_MESSAGE, encoded->memory, encoded->size)) {
        return luaL_error(L, "not enough memory");
    }
    if (encoded->capacity > KEPT_BUFFER_SIZE) bytes_free(encoded);
    return 0;
}

// Calls the event target's method with the same arguments.
static int change_listeners(lua_State *L, const char *method) {
    port *p = check_port(L);
    lua_getiuservalue(L, 1, 1);
    lua_rawgeti(L, -1, EVENTS);
    lua_replace(L, 1);
    lua_pop(L, 1);
    lua_getfield(L, 1, method);
    lua_insert(L, 1);
    lua_pushvalue(L, 2);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 2, 0);
    if (check_listeners(L, p, 1)) schedule(p);
    return 0;
}

static int method_add(lua_State *L) { return change_listeners(L, "addEventListener"); }
static int method_remove(lua_State *L) { return change_listeners(L, "removeEventListener"); }

static int method_wait(lua_State *L) {
    object_check(L, &worker_class);
    lua_getiuservalue(L, 1, 1);
    lua_rawgeti(L, -1, EXIT_PROMISE);
    return 1;
}

static int method_terminate(lua_State *L) {
    const port *p = object_check(L, &worker_class);
    if (p->job.id) channel_interrupt(p->channel);
    return method_wait(L);
}

static int method_close(lua_State *L) {
    job_clear(L, object_check(L, &parent_class));
    return 0;
}

static const luaL_Reg worker_methods[] = {{"postMessage", method_post_message},
                                          {"addEventListener", method_add},
                                          {"removeEventListener", method_remove},
                                          {"terminate", method_terminate},
                                          {"wait", method_wait},
                                          {NULL, NULL}};

static const luaL_Reg parent_methods[] = {{"postMessage", method_post_message},
                                          {"addEventListener", method_add},
                                          {"removeEventListener", method_remove},
                                          {"close", method_close},
                                          {NULL, NULL}};

static const object_class worker_class = {"loophost.worker", worker_methods, method_terminate,
                                          false};
static const object_class parent_class = {"loophost.parent", parent_methods, method_close, false};

// ---- Making ports ----

static void fail_to_open(lua_State *L, port *p, int error) {
    if (p->job.id) lh_clear(p->job.io->loop, p->exit);
    job_clear(L, &p->job);
    push_system_error(L, error, "start worker", NULL);
    lua_error(L);
}

// Pushes the object and its table.
static port *port_new(lua_State *L, backend *io, const object_class *class) {
    job **slot = object_new(L, class);
    lua_createtable(L, 2, 0);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, -3, 1);
    port *p = job_new(L, io, &port_type);
    *slot = job_ref(&p->job);
    lh_set_ref(io->loop, p->job.id, false); // a worker's promise keeps its parent alive
    lua_pushvalue(L, -1);
    p->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    if (!lh_push_events(io->loop, L)) fail_to_open(L, p, UV_ENOMEM);
    lua_rawseti(L, -2, EVENTS);
    return p;
}

static void port_connect(lua_State *L, port *p, channel *c, mailbox *inbox, mailbox *outbox) {
    p->channel = c;
    p->inbox = inbox;
    p->outbox = outbox;
    int error = handle_new_poll(p->job.io, inbox->bell, p, &p->poll);
    if (error) fail_to_open(L, p, error);
    uv_poll_start(p->poll, UV_READABLE, on_bell);
}

channel *port_push_worker(lua_State *L, backend *io) {
    port *p = port_new(L, io, &worker_class);
    p->exit = lh_promise(io->loop, L, "worker", (lh_callback){0});
    channel *c = NULL;
    int error = p->exit ? channel_new(&c) : UV_ENOMEM;
    if (error)
        fail_to_open(L, p, error);
    else
        port_connect(L, p, c, &c->to_parent, &c->to_worker);
    lua_rawseti(L, -2, EXIT_PROMISE);
    lua_pop(L, 1);
    return c;
}

void port_push_parent(lua_State *L, backend *io, channel *c) {
    port_connect(L, port_new(L, io, &parent_class), c, &c->to_worker, &c->to_parent);
    lua_pop(L, 1);
}
