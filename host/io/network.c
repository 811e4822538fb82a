// A write puts its bytes in the buffer of the other end, as the system would. From there they reach
// the stream when a read waits: in the next poll, or in a search by a task that may come at any
// time. An end has one such task at most, which keeps its bytes in order. The ways to fail are
// those of Linux's loopback.
#include "io/network.h"

#include "io/conduit.h"
#include "io/request.h"
#include "kit/simulator.h"

#include <string.h>

#define NETWORK_KEY "loophost.network"

enum { BUFFER_SIZE = 2 << 20, FIRST_CLIENT_PORT = 49152, CLIENT_PORTS = 16384 };

// A userdata that the registry keeps.
struct Network {
    Carrier carrier;
    const Simulator *kit;
    List ends; // all
    List news; // those for which something is under way
};

typedef struct Connection Connection;

struct End {
    List link, news;
    Connection *connection;
    IoJob *opener;  // until it is open: the attempt, or the server
    IoJob *kept;    // the same, for as long as the end lasts
    Stream *stream; // from then until it is closed
    bool is_closed;
    bool is_ready;     // when it was last put among the news
    bool has_fed;      // the stream at a poll, whose read has not yet run
    bool is_waiting;   // it counts among the `waiting` of the server's endpoint
    bool has_lasted;   // the search has let this wait for input go by with no reset
    Bytes input;       // what the other end has sent
    size_t polled;     // how much of that there was at the last poll
    int input_end;     // after that: 0, UV_EOF or UV_ECONNRESET
    int write_error;   // for every write from now on
    uint32_t replies;  // that it has had
    lh_id reply, wait; // the task that brings its news; the timer of a close that is stuck
};

struct Connection {
    End ends[2]; // the client's and the server's
    Network *network;
    Backend *io;
    const void *scenario;
    int refs; // each end that is open has one, as has each task and timer
    int number;
    Endpoint *endpoint;
    struct sockaddr_storage address;
    char path[]; // or "" for TCP
};

static bool is_server(const End *end) { return end != end->connection->ends; }
static End *other(const End *end) { return &end->connection->ends[!is_server(end)]; }
static const Simulator *kit_of(const End *end) { return end->connection->network->kit; }
static lh_loop *loop_of(const End *end) { return end->connection->io->loop; }
static End *end_of_news(List *link) { return (End *)(void *)((char *)link - offsetof(End, news)); }

static End *end_ref(End *end) {
    end->connection->refs++;
    return end;
}

static void end_unref(void *data) {
    Connection *connection = ((End *)data)->connection;
    if (--connection->refs > 0) return;
    for (End *end = connection->ends; end < connection->ends + 2; end++) {
        list_leave(&end->link);
        list_leave(&end->news);
        if (end->kept) job_unref(end->kept);
    }
    free(connection);
}

// Has the next `carry` look at the end. As with the system, the sockets of one poll stand in the
// order in which each came to have both input and a read.
static void enlist(End *end) {
    bool is_ready =
        end->stream && request_first(&end->stream->reads) && (end->input.size || end->input_end);
    if (is_ready && !end->is_ready) list_leave(&end->news);
    end->is_ready = is_ready;
    if (!end->news.next) list_add_before(&end->connection->network->news, &end->news);
}

// The promise or hold that such traffic is for.
static lh_id subject_of(const End *end, TrafficKind kind) {
    if (end->opener) return end->opener->id;
    Stream *stream = end->stream;
    if (!stream) return 0;
    const Request *read = kind >= TRAFFIC_WRITE ? NULL : request_first(&stream->reads);
    const Request *request = read ? read : request_first(&stream->writes);
    return request ? request->job.id : stream->job.id;
}

static void describe(const End *end, TrafficKind kind, const char *data, size_t size) {
    Traffic traffic = {kind, is_server(end), end->connection->number, size, {0}};
    if (size) memcpy(traffic.start, data, size < TRAFFIC_SHOWN ? size : TRAFFIC_SHOWN);
    kit_of(end)->describe(loop_of(end), &traffic, subject_of(end, kind));
}

// ---- Ending ----

// The end hears of a reset. It keeps the input that it has, and the end of that if it has come.
static void take_reset(End *end) {
    if (!end->write_error) end->write_error = end->input_end ? UV_EPIPE : UV_ECONNRESET;
    if (!end->input_end) end->input_end = UV_ECONNRESET;
    enlist(end);
}

static void take_end(End *end) {
    if (!end->input_end) end->input_end = UV_EOF;
    enlist(end);
}

static void drop_opener(End *end) {
    if (end->is_waiting) end->connection->endpoint->waiting--;
    end->is_waiting = false;
    end->opener = NULL;
}

static void close_end(End *end, bool resets) {
    if (resets)
        take_reset(other(end));
    else
        take_end(other(end));
    drop_opener(end);
    bytes_free(&end->input);
    end->stream = NULL;
    end->is_closed = true;
    enlist(end); // its task and its timer cannot be cleared from here
    end_unref(end);
}

void network_drop(End *end) {
    if (end) close_end(end, end->input.size > 0);
}

void network_close_endpoint(Network *network, const Endpoint *endpoint) {
    for (List *link = network->ends.next; link != &network->ends;) {
        End *end = LINKED(End, link);
        link = other(end)->link.next; // the server's end stands first, and the client's after it
        if (end->opener && end->connection->endpoint == endpoint) close_end(end, true);
    }
}

// Asks the search whether the connection breaks here, unless it is over already. Returns 0, or
// which of the `ways` it takes.
static size_t may_break(End *end, size_t ways) {
    if (end->write_error || other(end)->is_closed || !loop_of(end)) return 0;
    return kit_of(end)->choose(loop_of(end), VARY_RESET, 1 + ways);
}

// What was on its way to `end` is lost.
static void break_at(End *end) {
    bytes_free(&end->input);
    end->input_end = 0;
    take_reset(end);
    take_reset(other(end));
}

// ---- The driver ----

static void start_waiting(Stream *stream, void *source) {
    (void)stream;
    enlist(source);
}

// As in conduit.c: unread input makes a close a reset, unless this end has sent something.
static int release(Stream *stream, void *source) {
    End *end = source;
    bool is_gentle = stream->sent > 0 && !stream->read_error && !stream->is_cut;
    close_end(end,
              (stream->is_cut && !end->connection->path[0]) || (end->input.size && !is_gentle));
    return 0;
}

static size_t room_at(const End *end) {
    bool drops_input = end->is_closed || (end->stream && end->stream->closing);
    return drops_input ? SIZE_MAX : BUFFER_SIZE - end->input.size;
}

static ssize_t try_write(Stream *stream, void *source, const char *data, size_t size) {
    (void)stream;
    End *end = source, *to = other(end);
    int error = to->is_closed && end->connection->path[0] ? UV_EPIPE : end->write_error;
    if (error && loop_of(end)) describe(end, TRAFFIC_FAILURE, data, size);
    if (error) return error;
    size_t room = room_at(to);
    if (room == 0) return UV_EAGAIN;
    if (size > room) size = room;

    size_t way = may_break(end, size > 1 ? 2 : 1);
    if (way) size = way == 1 ? 0 : size / 2;
    if (room != SIZE_MAX && !bytes_append(&to->input, data, size)) return UV_ENOMEM;
    if (way) {
        describe(end, TRAFFIC_WRITE, data, size);
        break_at(end);
        return end->write_error;
    }
    // TCP takes one write for a peer that has closed, and only its answer is the reset.
    if (to->is_closed) take_reset(end);
    enlist(to);
    return (ssize_t)size;
}

static void send_end(Stream *stream, void *source) {
    if (!stream->is_cut) take_end(other(source));
}

// What the buffer has taken is safe, so a close never waits for that. But from here on this end
// drops its input, so a peer that is stuck in a write goes on.
static bool lingers(Stream *stream, void *source) {
    End *end = source;
    if (stream->output.size) bytes_free(&end->input);
    if (stream->output.size) enlist(other(end));
    return false;
}

static void catch_up(Stream *stream, void *source);

static const StreamDriver driver = {.read = start_waiting,
                                    .release = release,
                                    .try_write = try_write,
                                    .write = start_waiting,
                                    .shutdown = send_end,
                                    .lingers = lingers,
                                    .catch_up = catch_up};

// ---- Arriving ----

static bool can_read(const End *end) {
    return end->stream && (end->input.size || end->input_end) && stream_wants_input(end->stream);
}

static bool can_write(const End *end) {
    return end->stream && end->stream->output.size && (end->write_error || room_at(other(end)));
}

static size_t at_hand(const End *end) {
    return end->input.size < SCRATCH_SIZE ? end->input.size : SCRATCH_SIZE;
}

// How many of the `size` bytes at hand a read takes that asks for a line or a count, or all.
static size_t enough_for(const End *end, const Request *request, size_t size) {
    const char *data = bytes_data(&end->input);
    const char *newline = request->mode == READ_LINE ? memchr(data, '\n', size) : NULL;
    if (newline) return (size_t)(newline - data) + 1;
    uint64_t missing = request->extent - end->stream->input.size;
    return request->mode == READ_COUNT && missing > 0 && missing < size ? (size_t)missing : size;
}

// How many bytes arrive together. Loopback gives those that were there at the poll. A read of a
// chunk may get any number. No other read can tell where its own bytes were split, so for those
// the search varies only whether more come with them.
static size_t choose_size(const End *end) {
    size_t size = at_hand(end), usual = end->polled && end->polled < size ? end->polled : size;
    const Request *request = request_first(&end->stream->reads);
    if (!request) return usual;
    if (request->mode == READ_CHUNK) {
        size_t outcome = kit_of(end)->choose(loop_of(end), VARY_SPLIT, size);
        return outcome ? outcome + (outcome >= usual) : usual;
    }
    size_t sizes[3] = {usual}, count = 1, enough = enough_for(end, request, size);
    if (enough != usual && enough != size) sizes[count++] = enough;
    if (size != usual) sizes[count++] = size;
    return sizes[kit_of(end)->choose(loop_of(end), VARY_SPLIT, count)];
}

// Moves `size` bytes to the stream, or with 0 the end of them.
static void receive(End *end, size_t size) {
    Stream *stream = end->stream;
    if (size == 0) {
        stream->read_error = end->input_end;
        if (end->input_end != UV_EOF && !stream->write_error) stream->write_error = UV_EPIPE;
    } else if (!bytes_append(&stream->input, bytes_data(&end->input), size)) {
        stream->read_error = UV_ENOMEM;
    }
    if (end->input.size == BUFFER_SIZE) enlist(other(end));
    bytes_consume(&end->input, size);
    end->polled = 0;
    end->is_ready = false;
    end->has_lasted = false;
}

static void give_up(lua_State *L, void *data) {
    (void)L;
    End *end = data;
    end->wait = 0;
    if (!end->stream) return;
    end->stream->is_cut = true;
    stream_abandon(end->stream, UV_ETIMEDOUT);
}

static void start_patience(lua_State *L, void *data) {
    (void)L;
    End *end = data;
    if (!end->stream) return;
    lh_callback timer = {give_up, end_unref, end_ref(end)};
    end->wait = lh_set_timeout(loop_of(end), conduit_patience(end->stream), timer);
}

// A close that waits for a peer which takes nothing has conduit.c's patience, on the loop's clock.
static void mind_patience(End *end) {
    if (!loop_of(end)) return;
    if (end->stream && end->stream->closing && !can_write(end)) {
        if (!end->wait) lh_enter(loop_of(end), NULL, (lh_callback){start_patience, NULL, end});
    } else if (end->wait) {
        lh_clear(loop_of(end), end->wait);
        end->wait = 0;
    }
}

static void wait_at_endpoint(End *end) {
    end->connection->endpoint->waiting += !end->is_waiting;
    end->is_waiting = true;
}

// ---- As loopback would ----

// As in conduit.c.
static void catch_up(Stream *stream, void *source) {
    End *end = source;
    if (end->has_fed && end->input.size && lh_splits_file_calls(stream->job.io->loop))
        receive(end, at_hand(end));
    end->has_fed = false;
}

static void poll_end(End *end) {
    if (end->opener && is_server(end)) {
        Endpoint *endpoint = end->connection->endpoint;
        enlist(end);
        if (!endpoint->is_in_batch) endpoint->notify(endpoint->server);
        endpoint->is_in_batch = true;
    } else if (end->opener) {
        job_queue(end->opener, LH_POLL);
    }
    if (can_read(end)) {
        size_t size = at_hand(end);
        receive(end, size);
        end->has_fed = size > 0;
        stream_fed(end->stream, size > 0);
    }
    if (can_write(end)) {
        stream_flush(end->stream, LH_POLL);
        stream_advance(end->stream, LH_POLL);
    }
}

// ---- In a search ----

static void describe_news(const End *end, size_t size) {
    if (end->opener)
        describe(end, is_server(end) ? TRAFFIC_ACCEPT : TRAFFIC_CONNECT, NULL, 0);
    else if (!can_read(end))
        describe(end, end->write_error ? TRAFFIC_RESET : TRAFFIC_WRITE, NULL, 0);
    else if (size == 0)
        describe(end, end->input_end == UV_EOF ? TRAFFIC_END : TRAFFIC_RESET, NULL, 0);
    else
        describe(end, TRAFFIC_READ, bytes_data(&end->input), size);
}

// The next end after `end` that waits at the same endpoint and has no reply, or NULL.
static End *next_in_line(const End *end) {
    const List *ends = &end->connection->network->ends;
    for (List *link = end->link.next; link != ends; link = link->next) {
        End *next = LINKED(End, link);
        if (next->opener == end->opener && !next->reply) return next;
    }
    return NULL;
}

// Clients may reach a server in any order, so any that is still in line may take this one's turn.
static End *choose_client(End *end) {
    size_t count = 1;
    for (const End *next = end; (next = next_in_line(next));) count++;
    size_t outcome = kit_of(end)->choose(loop_of(end), VARY_CLIENT, count);
    for (size_t i = 0; i < outcome; i++) end = next_in_line(end);
    if (outcome) describe_news(end, 0);
    return end;
}

// The reply stands for the task of the attempt, the server or the read, so those run within it.
static void run_reply(lua_State *L, void *data) {
    End *end = data;
    end->reply = 0;
    enlist(end);
    describe_news(end, at_hand(end));
    if (end->opener && end->opener->id) {
        if (is_server(end)) wait_at_endpoint(choose_client(end));
        end->opener->type->run(L, end->opener);
        return;
    }
    if (can_read(end) && may_break(end, 1)) {
        describe_news(end, at_hand(end));
        break_at(end);
    }
    if (can_read(end)) {
        size_t size = end->input.size ? choose_size(end) : 0;
        if (size) describe_news(end, size);
        receive(end, size);
    }
    if (can_write(end)) stream_flush(end->stream, LH_MICROTASK);
    if (end->stream) stream_advance(end->stream, LH_MICROTASK);
}

// The hold or promise that the end has news for, or 0.
static lh_id addressee(const End *end) {
    if (end->opener) return end->opener->id;
    return can_read(end) ? subject_of(end, TRAFFIC_READ) : can_write(end) ? end->stream->job.id : 0;
}

// As in server.c, a server takes its clients in batches, which double while each is full. The
// first in line begins a batch, and those behind it fill that in the same `carry`.
static bool has_turn(const End *end) {
    Endpoint *endpoint = end->connection->endpoint;
    if (!endpoint->is_in_batch) {
        int count = 1;
        for (const End *next = end; count < endpoint->batch && (next = next_in_line(next));)
            count++;
        endpoint->turns = count;
        endpoint->batch = count < endpoint->batch ? 1 : endpoint->batch * 2;
        endpoint->is_in_batch = true;
    }
    return endpoint->turns-- > 0;
}

// Sees to it that the end has a reply if it has news, and none otherwise.
static void vary_end(End *end, bool is_poll) {
    if (end->stream && !end->has_lasted && !can_read(end) && stream_wants_input(end->stream)) {
        end->has_lasted = true;
        if (may_break(end, 1)) {
            describe(end, TRAFFIC_READ, NULL, 0);
            break_at(end);
        }
    }
    lh_id owner = addressee(end);
    if (is_poll && !lh_splits_file_calls(loop_of(end))) end->polled = end->input.size;
    if (owner) enlist(end);
    if (end->reply && (!owner || !lh_is_pending(loop_of(end), end->reply))) {
        lh_clear(loop_of(end), end->reply);
        end->reply = 0;
    }
    if (!owner || end->reply || (end->opener && is_server(end) && !has_turn(end))) return;
    lh_callback task = {run_reply, end_unref, end_ref(end)};
    end->reply = lh_queue_as(loop_of(end), owner, LH_POLL, task);
    if (!end->reply) return;
    kit_of(end)->make_reply(loop_of(end), end->reply,
                            2U * (uint32_t)end->connection->number + is_server(end),
                            end->replies++);
    describe_news(end, at_hand(end));
}

// ---- For the kit ----

// Lets each server in `news` begin a batch, unless it has one under way.
static void open_endpoints(List *news) {
    for (int pass = 0; pass < 2; pass++) {
        for (List *link = news->next; link != news; link = link->next) {
            const End *end = end_of_news(link);
            if (!end->opener || !is_server(end) || (pass && !end->reply)) continue;
            end->connection->endpoint->is_in_batch = pass;
            end->connection->endpoint->turns = 0;
        }
    }
}

// Whatever queues a task may run a finalizer, which may close any end. So each is taken off the
// list before it is looked at.
static bool carry(Carrier *carrier, lh_loop *loop, bool is_poll) {
    Network *network = (Network *)carrier;
    if (network->news.next == &network->news) return false;
    bool varies = network->kit->varies(loop), has_news = false;
    if (!varies && !is_poll) return false;
    const void *scenario = network->kit->scenario(loop);
    List turn;
    list_add_before(&network->news, &turn);
    list_leave(&network->news);
    list_init(&network->news);
    open_endpoints(&turn);
    while (turn.next != &turn) {
        End *end = end_ref(end_of_news(turn.next));
        list_leave(&end->news);
        if (end->connection->scenario != scenario || !loop_of(end)) {
            enlist(end);
        } else {
            has_news |= addressee(end) != 0;
            mind_patience(end);
            if (varies || end->reply)
                vary_end(end, is_poll);
            else
                poll_end(end);
            mind_patience(end);
        }
        end_unref(end);
    }
    return has_news;
}

// An end with news is busy only until it has a reply, which is a task like any other.
static void list_idle(Carrier *carrier, void (*tell)(void *user, lh_id hold), void *user) {
    List *ends = &((Network *)carrier)->ends;
    for (List *link = ends->next; link != ends; link = link->next) {
        End *end = LINKED(End, link);
        Stream *stream = end->stream;
        if (end->opener && end->reply && !is_server(end)) tell(user, end->opener->id);
        if (!stream) continue;
        if (stream_wants_input(stream) && (end->reply || !can_read(end)))
            idle_tell_all(&stream->reads, tell, user);
        if (stream->keeps_alive && (end->reply || !can_write(end))) {
            tell(user, stream->job.id);
            idle_tell_all(&stream->writes, tell, user);
            idle_tell_all(&stream->closes, tell, user);
        }
    }
}

// ---- Opening ----

Network *network_find(lua_State *L, Backend *io) {
    lua_getfield(L, LUA_REGISTRYINDEX, SIMULATOR_KEY);
    const Simulator *kit = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (!kit || !io->loop || !kit->scenario(io->loop)) return NULL;
    while (lua_getfield(L, LUA_REGISTRYINDEX, NETWORK_KEY) == LUA_TNIL) {
        Network *made = lua_newuserdatauv(L, sizeof *made, 0);
        *made = (Network){.carrier = {carry, list_idle}, .kit = kit};
        list_init(&made->ends);
        list_init(&made->news);
        // Making it may have run a finalizer that made one first.
        bool is_first = lua_getfield(L, LUA_REGISTRYINDEX, NETWORK_KEY) == LUA_TNIL;
        lua_pop(L, 1);
        if (is_first) lua_setfield(L, LUA_REGISTRYINDEX, NETWORK_KEY);
        lua_pop(L, 2 - is_first);
    }
    Network *network = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return network;
}

const void *network_scenario(const Network *network, Backend *io) {
    return network ? network->kit->scenario(io->loop) : NULL;
}

bool network_varies(const Network *network, Backend *io) {
    return network && network->kit->varies(io->loop);
}

static void open_end(Connection *connection, End *end, IoJob *opener) {
    end->connection = connection;
    end->is_closed = !opener;
    list_add_before(&connection->network->ends, &end->link);
    if (!opener) return;
    end_ref(end)->opener = end->kept = job_ref(opener);
    enlist(end);
}

End *network_connect(Network *network, IoJob *attempt, Endpoint *endpoint,
                     const struct sockaddr *address) {
    const char *path = endpoint && endpoint->path ? endpoint->path : "";
    lh_loop *loop = attempt->io->loop;
    Connection *connection = malloc(sizeof *connection + strlen(path) + 1);
    if (!connection) return NULL;
    *connection = (Connection){.network = network,
                               .io = attempt->io,
                               .scenario = network->kit->scenario(loop),
                               .number = network->kit->attach(loop, &network->carrier),
                               .endpoint = endpoint};
    memcpy(connection->path, path, strlen(path) + 1);
    if (address) {
        bool is_v6 = address->sa_family == AF_INET6;
        memcpy(&connection->address, address,
               is_v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in));
    }
    End *client = &connection->ends[0], *server = &connection->ends[1];
    bool is_refused = endpoint && network->kit->choose(loop, VARY_RESET, 2);
    open_end(connection, server, endpoint && !is_refused ? endpoint->server : NULL);
    open_end(connection, client, attempt);
    if (is_refused) {
        attempt->error = UV_ECONNREFUSED;
        describe(client, TRAFFIC_CONNECT, NULL, 0);
    }
    if (server->opener && !network->kit->varies(loop)) wait_at_endpoint(server);
    return client;
}

End *network_accept(Network *network, Endpoint *endpoint) {
    for (List *link = network->ends.next; link != &network->ends; link = link->next) {
        End *end = LINKED(End, link);
        if (!end->is_waiting || end->connection->endpoint != endpoint) continue;
        drop_opener(end);
        return end;
    }
    return NULL;
}

// When the collector closes a stream is a matter of chance, which no key could repeat. So a search
// keeps the stream on top of the stack.
static void keep_from_collector(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, KEPT_STREAMS_KEY);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}

Stream *network_push(lua_State *L, Backend *io, End **end, int flags) {
    Network *network = (*end)->connection->network;
    Stream *stream = stream_push_new(L, io, flags | STREAM_READS | STREAM_WRITES | STREAM_SOCKET);
    if (io->loop && network_varies(network, io)) keep_from_collector(L);
    if (!*end || stream->closed) { // a finalizer has closed the server, or cancelled the scope
        stream->read_error = stream->write_error = UV_ECONNABORTED;
        return stream;
    }
    drop_opener(*end);
    (*end)->stream = stream;
    stream_drive(stream, &driver, *end);
    *end = NULL;
    return stream;
}

int network_push_peer(lua_State *L, const Stream *stream) {
    if (stream->driver != &driver) return 0;
    const End *end = stream->source;
    const Connection *connection = end->connection;
    if (connection->path[0]) {
        lua_pushstring(L, is_server(end) ? "" : connection->path);
        return 1;
    }
    if (!is_server(end)) return push_address(L, &connection->address);
    int port = FIRST_CLIENT_PORT + connection->number % CLIENT_PORTS;
    lua_pushstring(L, connection->address.ss_family == AF_INET6 ? "::1" : "127.0.0.1");
    lua_pushinteger(L, port);
    return 2;
}
