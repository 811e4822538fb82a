#include "io/port.h"

#include "io/ending.h"
#include "io/message.h"
#include "io/values.h"

#include <string.h>

enum { MESSAGES_PER_TURN = 1000, KEPT_BUFFER_SIZE = 64 * 1024 };

// For a worker that is cancelled: how long its parent's loop waits, how often it looks after that,
// and when it gives up on one that no hook can reach, as inside os.execute.
enum { WAIT_MS = 100, LOOK_MS = 10, STUCK_MS = 2000 };

// The slots of a port's table.
enum { EVENTS = 1, EXIT_PROMISE };

typedef struct Port {
    IoJob job;              // its anchor is its table
    WorkerChannel *channel; // NULL once the worker is gone
    RecordQueue *inbox, *outbox;
    uv_poll_t *poll; // of the inbox's bell
    Bytes received;
    size_t searched; // this much of it holds no error that is still to be delivered
    lh_id exit;      // the promise of a worker
    List departures; // of ending.h: who waits for the worker to have gone
    int status;      // once it has
    bool is_worker;
    bool is_wound_up; // its scope has been stopped, and waits for that
    bool has_ended;   // by itself, so what it has received still waits for a listener
} Port;

// Returns the offset of the next error, or else the size of all that was received.
static size_t find_error(Port *port) {
    while (port->searched < port->received.size) {
        Record header = record_at(&port->received, port->searched);
        if (header.kind != RECORD_MESSAGE && header.kind != RECORD_SPENT) break;
        port->searched += sizeof header + header.size;
    }
    return port->searched;
}

// Drops the first record, or marks a later one.
static void spend(Port *port, size_t offset) {
    Record header = {RECORD_SPENT, record_at(&port->received, offset).size};
    memcpy(bytes_data(&port->received) + offset, &header, sizeof header);
    while (port->received.size > 0 &&
           (header = record_at(&port->received, 0)).kind == RECORD_SPENT) {
        size_t size = sizeof header + header.size;
        bytes_consume(&port->received, size);
        port->searched -= size < port->searched ? size : port->searched;
    }
}

static void report_errors(Backend *io, const Bytes *records) {
    for (size_t at = 0; at < records->size; at += sizeof(Record) + record_at(records, at).size) {
        RecordKind kind = record_at(records, at).kind;
        if (kind == RECORD_LOSS || kind == RECORD_FAILURE)
            backend_report_text(io, bytes_data(records) + at + sizeof(Record));
    }
}

// A worker that was cancelled, and has yet to end.
typedef struct Straggler {
    uv_timer_t timer; // its `data` is the back end
    Port *port;
    WorkerChannel *channel;
    int stuck_ms;
} Straggler;

// The one place where a worker is known to have gone, or is given up.
static void note_gone(Port *port) {
    endings_wake(&port->departures);
    if (port->is_wound_up) job_queue(&port->job, LH_POLL);
}

// Says whether the worker has ended, and then frees its channel.
static bool reap(Backend *io, WorkerChannel *channel, int ms) {
    Bytes rest = {0};
    bool has_ended = channel_stop(channel, ms, &rest);
    report_errors(io, &rest);
    bytes_free(&rest);
    if (has_ended) channel_free(channel);
    return has_ended;
}

static void look_at_straggler(uv_timer_t *timer) {
    Straggler *straggler = (Straggler *)timer;
    WorkerChannel *channel = straggler->channel;
    Backend *io = timer->data;
    if (!reap(io, channel, 0)) {
        straggler->stuck_ms = channel->is_finishing ? 0 : straggler->stuck_ms + LOOK_MS;
        if (straggler->stuck_ms < STUCK_MS) return;
        thread_abandon(&channel->thread); // with the channel, which it may still use
    }
    note_gone(straggler->port);
    job_unref(straggler->port);
    io->unfinished--;
    handle_close(timer);
}

// Most workers end at once. A timer looks at the rest, so that the loop goes on, and many end
// together. Says whether this worker has yet to end.
static bool stop_worker(Port *port, WorkerChannel *channel) {
    Backend *io = port->job.io;
    if (reap(io, channel, WAIT_MS)) return false;
    Straggler *straggler = calloc(1, sizeof *straggler);
    if (!straggler) {
        thread_abandon(&channel->thread);
        return false;
    }
    straggler->port = job_ref(&port->job);
    straggler->channel = channel;
    uv_timer_init(&io->uv, &straggler->timer);
    straggler->timer.data = io;
    uv_timer_start(&straggler->timer, look_at_straggler, LOOK_MS, LOOK_MS);
    io->unfinished++;
    return true;
}

// Lets go of the channel, and stops the worker. Says whether that has yet to end.
static bool disconnect(Port *port) {
    WorkerChannel *channel = port->channel;
    handle_close(port->poll);
    port->poll = NULL;
    port->channel = NULL;
    if (!channel) return false;
    record_queue_close(port->inbox);
    // A cancel does not hide what had already gone wrong, nor a write that failed meanwhile.
    report_errors(port->job.io, &port->received);
    return port->is_worker && stop_worker(port, channel);
}

static void port_stop(IoJob *job) { disconnect((Port *)job); }

static void port_wind_up(IoJob *job, const char *cause) {
    (void)cause;
    Port *port = (Port *)job;
    port->is_wound_up = true;
    if (!disconnect(port)) note_gone(port);
}

static void port_destroy(IoJob *job) { bytes_free(&((Port *)job)->received); }

// Says whether the port has all that will ever come.
static bool receive(Port *port) {
    return !port->channel || record_queue_take(port->inbox, &port->received);
}

// Queues a task for each record, or one for the worker's end.
static void schedule(Port *port) {
    if (port->job.queued || !port->job.id) return;
    // What has been received must not move: a finalizer may have come here from a delivery.
    bool has_all = port->received.size == 0 && receive(port);
    int count = 0;
    for (size_t at = 0; at < port->received.size && count < MESSAGES_PER_TURN; count++) {
        at += sizeof(Record) + record_at(&port->received, at).size;
    }
    job_queue_many(&port->job, LH_POLL, count > 0 ? count : has_all);
}

static void on_bell(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    Port *port = handle->data;
    doorbell_silence(&port->inbox->bell);
    schedule(port);
}

// Says whether the event target at index `events` has a listener for messages. As in Node, a worker
// lives while the port to its parent has one.
static bool check_listeners(lua_State *L, const Port *port, int events) {
    if (!port->job.id) return false;
    bool listening = lh_has_listeners(port->job.io->loop, L, events, "message");
    if (!port->is_worker) lh_set_ref(port->job.io->loop, port->job.id, listening);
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

static void end(lua_State *L, Port *port) {
    lh_loop *loop = port->job.io->loop;
    if (port->channel) port->status = port->channel->status;
    port->has_ended = true;
    job_clear(L, &port->job);
    lua_pushinteger(L, port->status);
    if (lh_resolve(loop, L, port->exit, 1)) port->exit = 0;
    note_gone(port);
}

// Delivers one record, so that each finds the listeners that the one before it left.
static void port_deliver(lua_State *L, IoJob *job) {
    enum { TABLE = 1, TARGET };
    Port *port = (Port *)job;
    lh_loop *loop = job->io->loop;
    if (port->is_wound_up) {
        if (!port->departures.next) job_clear(L, job);
        return;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    lua_rawgeti(L, TABLE, EVENTS);
    // Messages wait for a listener. Once the worker has ended, its errors and its end go past them.
    size_t at = 0;
    if (port->received.size == 0 || (record_at(&port->received, 0).kind == RECORD_MESSAGE &&
                                     !check_listeners(L, port, TARGET))) {
        if (!job->id || (port->received.size > 0 && !receive(port))) return;
        at = find_error(port);
    }
    if (at == port->received.size) {
        end(L, port);
        return;
    }
    Record header = record_at(&port->received, at);
    bool is_message = header.kind == RECORD_MESSAGE;
    bool heard = is_message || lh_has_listeners(loop, L, TARGET, "error");
    lua_getfield(L, TARGET, "dispatchEvent");
    lua_pushvalue(L, TARGET);
    lua_pushstring(L, is_message ? "message" : "error");
    const char *data = bytes_data(&port->received) + at + sizeof header;
    // During its scope's clean-up, the worker's promise has been cancelled and cannot tell.
    bool is_lost = header.kind == RECORD_FAILURE && !lh_is_pending(loop, port->exit);
    if (!heard && (header.kind == RECORD_LOSS || is_lost)) backend_report_text(job->io, data);
    int count = (is_message ? message_decode : push_error)(L, data, header.size);
    spend(port, at);
    schedule(port);
    if (heard) {
        lua_call(L, count + 2, 0);
        if (!port->is_worker && !job->queued) check_listeners(L, port, TARGET);
    } else if (header.kind == RECORD_FAILURE) {
        if (lh_reject(loop, L, port->exit)) port->exit = 0;
    } else if (header.kind == RECORD_REPORT) {
        make_nonfatal(L);
        lua_error(L);
    }
}

static const IoJobType port_type = {.what = "worker",
                                    .size = sizeof(Port),
                                    .is_hold = true,
                                    .run = port_deliver,
                                    .wind_up = port_wind_up,
                                    .stop = port_stop,
                                    .destroy = port_destroy};

// Starts a port for the object whose table is on top of the stack, and returns a reference to it.
static Port *port_start(lua_State *L, Backend *io, bool is_worker) {
    Port *port = job_new(L, io, &port_type);
    port->is_worker = is_worker;
    lh_set_ref(io->loop, port->job.id, false); // a worker's promise keeps its parent alive
    lua_pushvalue(L, -1);
    port->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    return job_ref(&port->job);
}

// A worker that has ended holds nothing in the loop, so its last messages get a port of their own.
static void revive(lua_State *L, IoJob **slot) {
    Port *ended = (Port *)*slot, *port = port_start(L, ended->job.io, true);
    port->received = bytes_take(&ended->received);
    port->searched = port->received.size;
    port->exit = ended->exit;
    port->status = ended->status;
    *slot = &port->job;
    job_unref(ended);
}

// ---- Methods ----

static const ObjectClass worker_class, parent_class;

static Port *check_port(lua_State *L) {
    return object_check(L, object_is(L, &parent_class) ? &parent_class : &worker_class);
}

static int method_post_message(lua_State *L) {
    Port *port = check_port(L);
    backend_check(L, port->job.io);
    Bytes *encoded = &port->job.io->encoded;
    message_encode(L, 2, encoded);
    // As in Node, a message to a worker that has ended is dropped.
    if (port->channel &&
        !record_queue_put(port->outbox, RECORD_MESSAGE, encoded->memory, encoded->size)) {
        return luaL_error(L, "not enough memory");
    }
    if (encoded->capacity > KEPT_BUFFER_SIZE) bytes_free(encoded);
    return 0;
}

// Calls the event target's method with the same arguments.
static int change_listeners(lua_State *L, const char *method) {
    Port *port = check_port(L);
    const char *type = luaL_checkstring(L, 2);
    luaL_argcheck(L, strcmp(type, "message") == 0 || strcmp(type, "error") == 0, 2,
                  "the events are \"message\" and \"error\"; for a worker's end, await its wait()");
    int count = lua_gettop(L);
    luaL_checkstack(L, count + 4, NULL);
    lua_getiuservalue(L, 1, 1);
    if (port->has_ended && port->received.size > 0) revive(L, lua_touserdata(L, 1));
    lua_rawgeti(L, -1, EVENTS);
    int events = lua_gettop(L);
    lua_getfield(L, events, method);
    lua_pushvalue(L, events);
    for (int i = 2; i <= count; i++) lua_pushvalue(L, i);
    lua_call(L, count, 0);
    port = check_port(L);
    if (check_listeners(L, port, events) || !port->channel) schedule(port);
    return 0;
}

static int method_add(lua_State *L) { return change_listeners(L, "addEventListener"); }
static int method_remove(lua_State *L) { return change_listeners(L, "removeEventListener"); }

static void settle_wait(lua_State *L, IoJob *job) {
    lua_pushinteger(L, ((Port *)((Ending *)job)->owner)->status);
    job_resolve(L, job, 1);
}

// All share one promise of the worker's scope. Clean-up, for which that has been cancelled, gets
// one of its own.
static int push_exit(lua_State *L, Port *port) {
    static const IoJobType type = {ENDING_FIELDS("worker", settle_wait), .cancel = job_abandon};
    lh_loop *loop = port->job.io->loop;
    if (loop && port->exit && !lh_is_pending(loop, port->exit) && !port->is_wound_up) {
        ending_new(L, &port->job, &type, &port->departures);
    } else {
        lua_getiuservalue(L, 1, 1);
        lua_rawgeti(L, -1, EXIT_PROMISE);
    }
    return 1;
}

static int method_wait(lua_State *L) {
    Port *port = object_check(L, &worker_class);
    check_no_more(L, 1);
    return push_exit(L, port);
}

static Port *terminate(lua_State *L) {
    Port *port = object_check(L, &worker_class);
    if (port->channel) channel_interrupt(port->channel);
    return port;
}

static int method_terminate(lua_State *L) {
    check_no_more(L, 1);
    return push_exit(L, terminate(L));
}

static int meta_close(lua_State *L) {
    Port *port = terminate(L);
    return ending_of_close(L, &port->job, &port->departures);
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

static const ObjectClass worker_class = {"loophost.worker", worker_methods, meta_close, false};
static const ObjectClass parent_class = {"loophost.parent", parent_methods, method_close, false};

// ---- Making ports ----

static void fail_to_open(lua_State *L, Port *port, int error) {
    if (port->job.id) lh_clear(port->job.io->loop, port->exit);
    job_clear(L, &port->job);
    push_system_error(L, error, "start worker", NULL);
    lua_error(L);
}

// Pushes the object and its table.
static Port *port_new(lua_State *L, Backend *io, const ObjectClass *class) {
    bool is_worker = class == &worker_class;
    IoJob **slot = is_worker ? ending_object_new(L, io, class) : object_new(L, class);
    lua_createtable(L, 2, 0);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, -3, 1);
    Port *port = port_start(L, io, is_worker);
    *slot = &port->job;
    if (!lh_push_events(io->loop, L)) fail_to_open(L, port, UV_ENOMEM);
    lua_rawseti(L, -2, EVENTS);
    return port;
}

static void port_connect(lua_State *L, Port *port, WorkerChannel *channel, RecordQueue *inbox,
                         RecordQueue *outbox) {
    port->channel = channel;
    port->inbox = inbox;
    port->outbox = outbox;
    int error = handle_new_poll(port->job.io, inbox->bell.heard, port, &port->poll);
    if (error) fail_to_open(L, port, error);
    uv_poll_start(port->poll, UV_READABLE, on_bell);
}

WorkerChannel *port_push_worker(lua_State *L, Backend *io) {
    Port *port = port_new(L, io, &worker_class);
    port->exit = lh_promise(io->loop, L, "worker", (lh_callback){0});
    WorkerChannel *channel = NULL;
    // A finalizer may have cancelled the scope.
    int error = !port->job.id ? UV_ECANCELED : port->exit ? channel_new(&channel) : UV_ENOMEM;
    if (error)
        fail_to_open(L, port, error);
    else
        port_connect(L, port, channel, &channel->to_parent, &channel->to_worker);
    port->status = 1; // unless it ends by itself
    list_init(&port->departures);
    lua_rawseti(L, -2, EXIT_PROMISE);
    lua_pop(L, 1);
    return channel;
}

void port_push_parent(lua_State *L, Backend *io, WorkerChannel *channel) {
    port_connect(L, port_new(L, io, &parent_class), channel, &channel->to_worker,
                 &channel->to_parent);
    lua_pop(L, 1);
}
