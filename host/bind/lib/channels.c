#include "bind/lib/channels.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/heap.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/line.h"
#include "bind/promise/requests.h"

typedef struct Channel {
    Lender lender;
    Line *messages, *receivers, *senders;
    lua_Integer capacity;
    lua_Integer taken;    // messages get their numbers as they leave
    lua_Integer returned; // how many have come back; they go first, by their numbers
    bool is_closed;
} Channel;

// User values.
enum { MESSAGES = 1, RECEIVERS, SENDERS, RETURNED, ON_CLOSE };

// The channel is the first value on the stack of every function here.
#define SELF 1

// Replaces the top `count` values with a message: most often the one value itself.
static void to_message(lua_State *L, int count) {
    int type = count ? lua_type(L, -1) : LUA_TNONE;
    if (count == 0)
        lua_pushlightuserdata(L, NULL);
    else if (count > 1 || type == LUA_TNIL || type == LUA_TUSERDATA || type == LUA_TLIGHTUSERDATA)
        pack_values(L, count);
}

static int from_message(lua_State *L) {
    int type = lua_type(L, -1);
    if (type == LUA_TLIGHTUSERDATA) lua_pop(L, 1);
    return type == LUA_TUSERDATA ? unpack_values(L) : type != LUA_TLIGHTUSERDATA;
}

// Pops a message, and lends it to the promise at `index`.
static void lend(Runtime *rt, lua_State *L, int index, Promise *receiver, lua_Integer number) {
    int first = lua_gettop(L), count = from_message(L);
    receiver->number = (uint32_t)number;
    if (count && is_adoptable(rt, L, first)) {
        lua_settop(L, first);
        request_unwrap(rt, L, index, receiver);
    } else {
        promise_lend(rt, L, index, receiver, count);
    }
}

// Pushes the line of receivers, and the first of them if there is one.
static Promise *push_first_receiver(lua_State *L, Channel *channel) {
    lua_getiuservalue(L, SELF, RECEIVERS);
    return line_take_promise(L, lua_gettop(L), channel->receivers);
}

// Gives the message on top, which stays there, to the first receiver. False if none waits.
static bool hand_over(Runtime *rt, lua_State *L, Channel *channel) {
    if (!channel->receivers->count) return false;
    int message = lua_gettop(L);
    Promise *receiver = push_first_receiver(L, channel);
    if (receiver) {
        lua_pushvalue(L, message);
        lend(rt, L, message + 2, receiver, ++channel->taken);
    }
    lua_settop(L, message);
    return receiver != NULL;
}

// Pops a message.
static void store(lua_State *L, Channel *channel) {
    int line = lua_gettop(L);
    lua_getiuservalue(L, SELF, MESSAGES);
    lua_insert(L, line);
    line_add(L, line, channel->messages);
    lua_pop(L, 1);
}

// The same for one that had left.
static void put_back(lua_State *L, Channel *channel, lua_Integer number) {
    int heap = lua_gettop(L);
    lua_getiuservalue(L, SELF, RETURNED);
    lua_insert(L, heap);
    heap_add(L, heap, channel->returned, number);
    channel->returned++;
    lua_pop(L, 1);
}

static bool has_space(const Channel *channel) {
    return channel->messages->count + channel->returned < channel->capacity;
}

// Pushes the message of the first sender, which may then go on. False if none waits.
static bool take_from_sender(Runtime *rt, lua_State *L, Channel *channel) {
    if (!channel->senders->count) return false;
    int line = lua_gettop(L) + 1;
    lua_getiuservalue(L, SELF, SENDERS);
    Promise *sender = line_take_promise(L, line, channel->senders);
    if (sender) {
        lua_getiuservalue(L, line + 1, SLOT_SECOND);
        lua_replace(L, line);
        clear_slot(L, line + 1, SLOT_SECOND);
        promise_resolve(rt, L, line + 1, sender, 0);
    }
    lua_pop(L, 1);
    return sender != NULL;
}

// Pushes the next message, and returns its number, or 0 if there is none.
static lua_Integer take(Runtime *rt, lua_State *L, Channel *channel) {
    lua_Integer number;
    if (UNLIKELY(channel->returned)) {
        lua_getiuservalue(L, SELF, RETURNED);
        number = heap_take(L, lua_gettop(L), channel->returned--);
    } else if (channel->messages->count) {
        lua_getiuservalue(L, SELF, MESSAGES);
        line_take(L, lua_gettop(L), channel->messages);
        number = ++channel->taken;
    } else {
        return take_from_sender(rt, L, channel) ? ++channel->taken : 0;
    }
    lua_remove(L, -2);
    if (has_space(channel) && take_from_sender(rt, L, channel)) store(L, channel);
    return number;
}

// ---- Messages that come back, and the end ----

// Comes before anything that could overtake those who wait. Returns whether it served any.
static inline bool serve_returned(Runtime *rt, lua_State *L, Channel *channel) {
    bool has_served = false;
    while (UNLIKELY(channel->returned) && channel->receivers->count) {
        int top = lua_gettop(L);
        Promise *receiver = push_first_receiver(L, channel);
        if (receiver) lend(rt, L, top + 2, receiver, take(rt, L, channel));
        has_served |= receiver != NULL;
        lua_settop(L, top);
    }
    return has_served;
}

// A receiver that gets the end and no message is marked, as a message may be nil too.
static void give_end(Runtime *rt, lua_State *L, int index, Promise *receiver) {
    receiver->locked = true;
    lua_pushnil(L);
    promise_resolve(rt, L, index, receiver, 1);
}

static void end_all(Runtime *rt, lua_State *L, Channel *channel) {
    int top = lua_gettop(L);
    for (Promise *receiver; (receiver = push_first_receiver(L, channel)); lua_settop(L, top))
        give_end(rt, L, top + 2, receiver);
    lua_settop(L, top);
}

static int look_again(lua_State *L);
static int look_last(lua_State *L);

static void queue_look(Runtime *rt, lua_State *L, const Scope *where) {
    lua_pushcfunction(L, look_again);
    lua_pushvalue(L, SELF);
    scope_push(rt, L, where);
    Scope *scope = scope_ref_for_microjob(rt, L, QUEUE_MICROTASKS, 2);
    microjob_add(rt, L, scope, QUEUE_MICROTASKS, ACTION_CALL, 2, 0);
    scope_unref(rt, scope);
}

// While a message may still come back, the end waits until the microtasks have run.
static void tell_of_close(Runtime *rt, lua_State *L, Channel *channel) {
    if (!channel->lender.loans) end_all(rt, L, channel);
    if (!channel->receivers->count) return;
    lua_pushcfunction(L, look_last);
    lua_pushvalue(L, SELF);
    Scope *root = &current_loop(rt)->root;
    task_schedule(rt, task_new(rt, L, root, TASK_IMMEDIATE, ACTION_CALL, 2, 0), 0);
}

static int look_again(lua_State *L) {
    Channel *channel = lua_touserdata(L, SELF);
    serve_returned(channel->lender.rt, L, channel);
    if (channel->is_closed) tell_of_close(channel->lender.rt, L, channel);
    return 0;
}

// A message that is still lent now is held up by a pause, or nobody waits for it yet. Waiting for
// the second kind could be for ever.
static int look_last(lua_State *L) {
    Channel *channel = lua_touserdata(L, SELF);
    Runtime *rt = channel->lender.rt;
    if (serve_returned(rt, L, channel) || !channel->receivers->count) return look_again(L);
    const Scope *paused = lender_find_paused(&channel->lender);
    if (paused)
        queue_look(rt, L, paused);
    else
        end_all(rt, L, channel);
    return 0;
}

// channel, number, values. Older ones may follow, so those who wait are served in a microtask.
static int take_back(lua_State *L) {
    Channel *channel = lua_touserdata(L, SELF);
    Runtime *rt = channel->lender.rt;
    to_message(L, lua_gettop(L) - 2);
    uint32_t age = (uint32_t)channel->taken - (uint32_t)lua_tointeger(L, 2);
    put_back(L, channel, channel->taken - age);
    Scope *root = &current_loop(rt)->root;
    if (channel->receivers->count && !root->cancelled) queue_look(rt, L, root);
    return 0;
}

// ---- Methods ----

static int ask_again(lua_State *L);

static const LenderType channel_type = {.ask = ask_again, .take_back = take_back};

// This takes a third of the time of a look at the metatable.
static inline Channel *check_channel(const Runtime *rt, lua_State *L, const char *usage) {
    Channel *channel = lua_touserdata(L, SELF);
    if (!channel || lua_rawlen(L, SELF) != sizeof *channel ||
        channel->lender.type != &channel_type || channel->lender.rt != rt)
        raise_bad_self(L, "channel", usage);
    return channel;
}

// Sends the message on top if it need not wait.
static bool send_now(Runtime *rt, lua_State *L, Channel *channel) {
    serve_returned(rt, L, channel);
    if (hand_over(rt, L, channel)) return true;
    if (!has_space(channel) || channel->senders->count) return false;
    lua_pushvalue(L, -1);
    store(L, channel);
    return true;
}

static int send_message(lua_State *L) {
    enum { MESSAGE = 2, PROMISE };
    Runtime *rt = runtime_of(L);
    Channel *channel = check_channel(rt, L, "channel:send(...)");
    to_message(L, lua_gettop(L) - 1);
    if (!channel->is_closed && send_now(rt, L, channel)) {
        shelf_push(rt, L, SHELF_DONE);
        return 1;
    }
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_SECOND);
    if (UNLIKELY(promise->scoped)) promise_enlist(rt, L, PROMISE, promise);
    lua_pushvalue(L, MESSAGE);
    if (channel->is_closed) {
        push_error(rt, L, "ECLOSED", "the channel is closed");
        traceback_push_caller(L, "sent here");
        promise_reject(rt, L, PROMISE, promise);
    } else if (UNLIKELY(send_now(rt, L, channel))) { // a finalizer has made room
        promise_resolve(rt, L, PROMISE, promise, 0);
    } else {
        lua_setiuservalue(L, PROMISE, SLOT_SECOND);
        lua_getiuservalue(L, SELF, SENDERS);
        lua_pushvalue(L, PROMISE);
        line_join(L, PROMISE + 1, channel->senders, promise);
    }
    lua_settop(L, PROMISE);
    return 1;
}

// The stack has only the channel and the receiver.
static void serve(Runtime *rt, lua_State *L, Channel *channel, Promise *receiver) {
    enum { PROMISE = 2 };
    if (UNLIKELY(receiver->scoped)) promise_enlist(rt, L, PROMISE, receiver);
    serve_returned(rt, L, channel);
    if (promise_is_cancelled(receiver)) return;
    lua_Integer number = take(rt, L, channel);
    if (number) {
        lend(rt, L, PROMISE, receiver, number);
    } else if (channel->is_closed && !channel->lender.loans) {
        give_end(rt, L, PROMISE, receiver);
    } else {
        lua_getiuservalue(L, SELF, RECEIVERS);
        lua_pushvalue(L, PROMISE);
        line_join_idly(rt, L, PROMISE + 1, channel->receivers, receiver);
        lua_settop(L, PROMISE);
        if (channel->is_closed) tell_of_close(rt, L, channel);
    }
}

static int ask_again(lua_State *L) {
    Channel *channel = lua_touserdata(L, SELF);
    serve(channel->lender.rt, L, channel, lua_touserdata(L, 2));
    return 0;
}

static int receive(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Channel *channel = check_channel(rt, L, "channel:receive()");
    if (lua_gettop(L) > 1) raise_bad_argument(L, 2, "no value", "await(channel:receive())");
    serve(rt, L, channel, request_new(rt, L, SELF));
    return 1;
}

// The values of a message are on the stack from `first`.
static int return_message(lua_State *L, int first) {
    if (!lua_isnoneornil(L, first)) return lua_gettop(L) - first + 1;
    lua_pushliteral(L, "a message that starts with nil would end this loop; use channel:receive()");
    raise_at_script_line(L);
}

// channel, promise, its values
static int received(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return ((const Promise *)lua_touserdata(L, 2))->locked ? 1 : return_message(L, 3);
}

// It awaits only when no message is at hand.
static int next_message(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(2));
    Channel *channel = lua_touserdata(L, SELF);
    serve_returned(rt, L, channel);
    bool is_active = scope_is_active(rt->scope);
    lua_Integer number = is_active ? take(rt, L, channel) : 0;
    if (number) {
        int count = from_message(L);
        if (!is_adoptable(rt, L, 2)) return return_message(L, 2);
        to_message(L, count);
        put_back(L, channel, number);
    }
    bool can_await = own_activation(rt, L) && lua_isyieldable(L);
    if (is_active && !number && channel->is_closed && !(can_await && channel->lender.loans))
        return 0;
    if (can_await) {
        serve(rt, L, channel, request_new(rt, L, SELF));
    } else { // await says why it cannot, and no receiver is left to take a message
        lua_pushnil(L);
    }
    shelf_push(rt, L, SHELF_AWAIT);
    lua_pushvalue(L, 2);
    lua_callk(L, 1, LUA_MULTRET, 0, received);
    return received(L, LUA_OK, 0);
}

static int values(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_channel(rt, L, "for value in channel:values() do");
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, SELF);
    lua_pushcclosure(L, next_message, 2);
    return 1;
}

static int close_channel(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Channel *channel = check_channel(rt, L, "channel:close()");
    channel->is_closed = true;
    lua_settop(L, SELF);
    while (take_from_sender(rt, L, channel)) store(L, channel); // or they might wait for ever
    look_again(L);
    if (lua_getiuservalue(L, SELF, ON_CLOSE) == LUA_TNIL) return 0;
    clear_slot(L, SELF, ON_CLOSE);
    lua_call(L, 0, 0);
    return 0;
}

static Line *add_line(lua_State *L, int slot) {
    Line *line = line_push_new(L);
    lua_setiuservalue(L, -2, slot);
    return line;
}

static int new_channel(lua_State *L) {
    const char *usage = "loophost.channel([capacity], [onClose])";
    Runtime *rt = runtime_of(L);
    lua_settop(L, 2);
    lua_Integer capacity = lua_isnil(L, 1) ? 0 : check_count(L, 1, 0, usage);
    if (!lua_isnil(L, 2)) check_callable(L, 2, usage);
    Channel *channel = lua_newuserdatauv(L, sizeof *channel, ON_CLOSE);
    *channel = (Channel){.lender = {.type = &channel_type, .rt = rt}, .capacity = capacity};
    channel->messages = add_line(L, MESSAGES);
    channel->receivers = add_line(L, RECEIVERS);
    channel->senders = add_line(L, SENDERS);
    lua_newtable(L);
    lua_setiuservalue(L, -2, RETURNED);
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, -2, ON_CLOSE);
    shelf_set_metatable(rt, L, SHELF_CHANNEL_META);
    return 1;
}

void channels_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {{"send", send_message},
                                       {"receive", receive},
                                       {"values", values},
                                       {"close", close_channel},
                                       {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__close", close_channel}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"channel", new_channel}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_CHANNEL_META, "Channel", methods, metamethods);
    runtime_set_functions(rt, L, functions);
}
