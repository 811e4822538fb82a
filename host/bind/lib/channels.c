#include "bind/lib/channels.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/line.h"
#include "bind/promise/loans.h"

typedef struct Channel {
    Line *messages, *receivers, *senders;
    lua_Integer capacity;
    bool is_closed;
} Channel;

// User values.
enum { MESSAGES = 1, RECEIVERS, SENDERS, GIVE_BACK, ON_CLOSE };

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
static void lend(Runtime *rt, lua_State *L, int index, Promise *receiver) {
    if (LIKELY(!receiver->scoped)) {
        promise_resolve(rt, L, index, receiver, from_message(L));
        return;
    }
    lua_getiuservalue(L, SELF, GIVE_BACK);
    lua_insert(L, -2);
    promise_lend(rt, L, index, receiver, from_message(L));
}

// Gives the message on top, which stays there, to the first receiver. False if none waits.
static bool hand_over(Runtime *rt, lua_State *L, Channel *channel) {
    if (!channel->receivers->count) return false;
    int message = lua_gettop(L);
    lua_getiuservalue(L, SELF, RECEIVERS);
    Promise *receiver = line_take_promise(L, message + 1, channel->receivers);
    if (receiver) {
        lua_pushvalue(L, message);
        lend(rt, L, message + 2, receiver);
    }
    lua_settop(L, message);
    return receiver != NULL;
}

// Pops a message.
static void store(lua_State *L, Channel *channel, bool is_first) {
    int line = lua_gettop(L);
    lua_getiuservalue(L, SELF, MESSAGES);
    lua_insert(L, line);
    (is_first ? line_add_first : line_add)(L, line, channel->messages);
    lua_pop(L, 1);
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

// Pushes the next message. False if there is none.
static bool take(Runtime *rt, lua_State *L, Channel *channel) {
    if (!channel->messages->count) return take_from_sender(rt, L, channel);
    lua_getiuservalue(L, SELF, MESSAGES);
    line_take(L, lua_gettop(L), channel->messages);
    lua_remove(L, -2);
    if (channel->messages->count < channel->capacity && take_from_sender(rt, L, channel))
        store(L, channel, false);
    return true;
}

// The values of a receiver that was cancelled. The upvalues are the runtime and the channel.
static int give_back(lua_State *L) {
    Runtime *rt = runtime_of(L);
    to_message(L, lua_gettop(L));
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_insert(L, SELF);
    Channel *channel = lua_touserdata(L, SELF);
    if (!hand_over(rt, L, channel)) store(L, channel, true);
    return 0;
}

// Pushes a promise that its scope will tell of a cancel, before the channel is looked at.
static Promise *push_promise(Runtime *rt, lua_State *L, int slots) {
    Promise *promise = promise_new(rt, L, ROLE_NONE, slots);
    if (UNLIKELY(promise->scoped)) promise_enlist(rt, L, lua_gettop(L), promise);
    return promise;
}

// Sends the message on top if it need not wait.
static bool send_now(Runtime *rt, lua_State *L, Channel *channel) {
    if (hand_over(rt, L, channel)) return true;
    if (channel->messages->count >= channel->capacity || channel->senders->count) return false;
    lua_pushvalue(L, -1);
    store(L, channel, false);
    return true;
}

static int send_message(lua_State *L) {
    enum { MESSAGE = 2, PROMISE };
    Runtime *rt = runtime_of(L);
    Channel *channel = check_self(rt, L, SHELF_CHANNEL_META, "channel", "channel:send(...)");
    to_message(L, lua_gettop(L) - 1);
    if (!channel->is_closed && send_now(rt, L, channel)) {
        shelf_push(rt, L, SHELF_DONE);
        return 1;
    }
    Promise *promise = push_promise(rt, L, SLOT_SECOND);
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

// A receiver that gets the end and no message is marked, as a message may be nil too.
static void give_end(Runtime *rt, lua_State *L, int index, Promise *receiver) {
    receiver->locked = true;
    lua_pushnil(L);
    promise_resolve(rt, L, index, receiver, 1);
}

// The stack has only the channel.
static Promise *push_receiver(Runtime *rt, lua_State *L, Channel *channel) {
    enum { PROMISE = 2 };
    Promise *promise = push_promise(rt, L, SLOT_ROLE);
    if (promise_is_cancelled(promise)) return promise;
    if (take(rt, L, channel)) {
        lend(rt, L, PROMISE, promise);
    } else if (channel->is_closed) {
        give_end(rt, L, PROMISE, promise);
    } else {
        lua_getiuservalue(L, SELF, RECEIVERS);
        lua_pushvalue(L, PROMISE);
        line_join_idly(rt, L, PROMISE + 1, channel->receivers, promise);
        lua_settop(L, PROMISE);
    }
    return promise;
}

static int receive(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Channel *channel = check_self(rt, L, SHELF_CHANNEL_META, "channel", "channel:receive()");
    if (lua_gettop(L) > 1) raise_bad_argument(L, 2, "no value", "await(channel:receive())");
    push_receiver(rt, L, channel);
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

// Whether a promise would adopt the value at `index`.
static bool is_adopted(Runtime *rt, lua_State *L, int index) {
    int type = lua_type(L, index);
    if (type != LUA_TTABLE && type != LUA_TUSERDATA) return false;
    if (to_promise(rt, L, index)) return true;
    if (!push_then_method(rt, L, index)) return false;
    lua_pop(L, 1);
    return true;
}

// It awaits only when no message is at hand.
static int next_message(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(2));
    Channel *channel = lua_touserdata(L, SELF);
    bool is_active = scope_is_active(rt->scope);
    if (is_active && take(rt, L, channel)) {
        int count = from_message(L);
        if (!is_adopted(rt, L, 2)) return return_message(L, 2);
        Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
        lua_insert(L, 2);
        promise_resolve(rt, L, 2, promise, count);
    } else if (is_active && channel->is_closed) {
        return 0;
    } else if (own_activation(rt, L) && lua_isyieldable(L)) {
        push_receiver(rt, L, channel);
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
    check_self(rt, L, SHELF_CHANNEL_META, "channel", "for value in channel:values() do");
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, SELF);
    lua_pushcclosure(L, next_message, 2);
    return 1;
}

static int close_channel(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Channel *channel = check_self(rt, L, SHELF_CHANNEL_META, "channel", "channel:close()");
    channel->is_closed = true;
    lua_settop(L, SELF);
    while (take_from_sender(rt, L, channel))
        store(L, channel, false); // or they might wait for ever
    lua_getiuservalue(L, SELF, RECEIVERS);
    for (Promise *receiver; (receiver = line_take_promise(L, 2, channel->receivers)); lua_pop(L, 1))
        give_end(rt, L, 3, receiver);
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
    *channel = (Channel){.capacity = capacity};
    channel->messages = add_line(L, MESSAGES);
    channel->receivers = add_line(L, RECEIVERS);
    channel->senders = add_line(L, SENDERS);
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, -2);
    lua_pushcclosure(L, give_back, 2);
    lua_setiuservalue(L, -2, GIVE_BACK);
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
