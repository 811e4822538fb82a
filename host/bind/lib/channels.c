// loophost.channel: a Source (promise/requests.h) whose values are messages.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/requests.h"
#include "bind/promise/wants.h"
#include "bind/work/agenda.h"

// The messages wrap around in a table: keys that only grew would have Lua rehash it for each one.
typedef struct Channel {
    Source source;
    lua_Integer first; // the place of the oldest message, from 0
    lua_Integer size;  // a power of two, and at least the count of messages
} Channel;

// User values.
enum { MESSAGES = SOURCE_SLOTS + 1, ON_CLOSE };

// The channel is the first value on the stack of each method.
#define SELF 1

// ---- Messages ----

// Replaces the top `count` values with a message: most often the one value itself.
static void to_message(lua_State *L, int count) {
    int type = count ? lua_type(L, -1) : LUA_TNONE;
    if (count == 0)
        lua_pushlightuserdata(L, NULL);
    else if (count > 1 || type == LUA_TNIL || type == LUA_TUSERDATA || type == LUA_TLIGHTUSERDATA)
        pack_values(L, count);
}

// Replaces the message on top with its values, and returns their count.
static int from_message(lua_State *L) {
    int type = lua_type(L, -1);
    if (type == LUA_TLIGHTUSERDATA) lua_pop(L, 1);
    return type == LUA_TUSERDATA ? unpack_values(L) : type != LUA_TLIGHTUSERDATA;
}

// The key of the message that has `skipped` others before it.
static lua_Integer key_of(const Channel *channel, lua_Integer skipped) {
    return ((channel->first + skipped) & (channel->size - 1)) + 1;
}

// Doubles the full table on top: the messages that have wrapped around move behind the others. The
// copies come first, so that a lack of memory loses nothing.
static void grow(lua_State *L, Channel *channel) {
    for (lua_Integer key = 1; key <= channel->first; key++) {
        lua_rawgeti(L, -1, key);
        lua_rawseti(L, -2, channel->size + key);
    }
    for (lua_Integer key = 1; key <= channel->first; key++) {
        lua_pushnil(L);
        lua_rawseti(L, -2, key);
    }
    channel->size *= 2;
}

// The `store` of the channel's SourceType.
static void store(lua_State *L, int index, Source *source) {
    Channel *channel = (Channel *)source;
    lua_getiuservalue(L, index, MESSAGES);
    if (source->count == channel->size) grow(L, channel);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, key_of(channel, source->count));
    lua_pop(L, 2);
    source->count++;
}

// Pushes the table of messages, and the one that has `skipped` others before it.
static void push_message(lua_State *L, int index, const Source *source, lua_Integer skipped) {
    lua_getiuservalue(L, index, MESSAGES);
    lua_rawgeti(L, -1, key_of((const Channel *)source, skipped));
}

// Removes that message from the table at the absolute index `table`.
static void remove_message(lua_State *L, int table, Source *source, lua_Integer skipped) {
    Channel *channel = (Channel *)source;
    for (; skipped > 0; skipped--) { // the messages before it close the gap
        lua_rawgeti(L, table, key_of(channel, skipped - 1));
        lua_rawseti(L, table, key_of(channel, skipped));
    }
    lua_pushnil(L);
    lua_rawseti(L, table, key_of(channel, 0));
    channel->first = --source->count ? key_of(channel, 1) - 1 : 0;
}

static int take(lua_State *L, int index, Source *source, lua_Integer skipped, int request_index) {
    (void)request_index;
    push_message(L, index, source, skipped);
    remove_message(L, lua_gettop(L) - 1, source, skipped);
    return from_message(L);
}

static const SourceType channel_type = {"channel", "the receive", sizeof(Channel),
                                        false,     take,          store};

// ---- Methods ----

static inline Source *check_channel(const Runtime *rt, lua_State *L, const char *usage) {
    return check_source(rt, L, &channel_type, usage);
}

static int send_message(lua_State *L) {
    enum { MESSAGE = 2, PROMISE };
    Runtime *rt = runtime_of(L);
    Source *source = check_channel(rt, L, "channel:send(...)");
    to_message(L, lua_gettop(L) - 1);
    if (source->is_closed) {
        Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
        push_error(rt, L, "ECLOSED", "the channel is closed");
        traceback_push_caller(L, "sent here");
        promise_reject(rt, L, PROMISE, promise);
    } else if (source->count < source->capacity && !source->senders.first) {
        store(L, SELF, source);
        if (source->requests.first) source_update(rt, L, SELF, source);
        shelf_push(rt, L, SHELF_DONE);
    } else {
        source_push_sender(rt, L, SELF, source, MESSAGE);
    }
    return 1;
}

static int receive(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Source *source = check_channel(rt, L, "channel:receive()");
    if (lua_gettop(L) > 1) raise_bad_argument(L, 2, "no value", "await(channel:receive())");
    source_push_request(rt, L, SELF, source, 0);
    return 1;
}

// The values of a message are on the stack from `first`.
static int return_message(lua_State *L, int first) {
    if (!lua_isnoneornil(L, first)) return lua_gettop(L) - first + 1;
    lua_pushliteral(L, "a message that starts with nil would end this loop; use channel:receive()");
    raise_at_script_line(L);
}

// channel, request, its values. A request that has got the end of the channel is locked.
static int received(lua_State *L, int status, lua_KContext context) {
    (void)status, (void)context;
    return ((const Promise *)lua_touserdata(L, 2))->locked ? 1 : return_message(L, 3);
}

// The iterator of `values`. It awaits only when no message is at hand, or an older request wants
// it. A sender's message is not at hand while other jobs are queued, as one of them could cancel
// the sender before it has gone on. Nor is a promise, whose outcome has yet to come.
static int next_message(lua_State *L) {
    enum { TABLE = 2, MESSAGE };
    Runtime *rt = runtime_of(L);
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(2));
    Source *source = lua_touserdata(L, SELF);
    if (rt->doubt_count) wants_update(rt, L);
    bool is_active = scope_is_active(rt->scope);
    bool can_await = own_activation(rt, L) && lua_isyieldable(L);
    bool is_first = is_active && !source->requests.first;
    if (is_first && source->count <= source->kept &&
        (!can_await || !has_microjobs(current_loop(rt))))
        source_take_from_sender(rt, L, SELF, source);
    if (is_first && source->count > source->kept) {
        push_message(L, SELF, source, source_skipped(source));
        from_message(L);
        if (!is_adoptable(rt, L, MESSAGE)) {
            remove_message(L, TABLE, source, source_skipped(source));
            if (source->senders.first) source_update(rt, L, SELF, source);
            return return_message(L, MESSAGE);
        }
        lua_settop(L, SELF);
    } else if (is_active && source->is_closed && source->count <= source->kept) {
        return 0;
    }
    if (can_await)
        source_push_request(rt, L, SELF, source, 0);
    else // await says why it cannot, and no request is left to take a message
        lua_pushnil(L);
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
    Source *source = check_channel(rt, L, "channel:close()");
    source->is_closed = true;
    lua_settop(L, SELF);
    while (source_take_from_sender(rt, L, SELF, source)) continue; // or they might wait for ever
    source_update(rt, L, SELF, source);
    if (lua_getiuservalue(L, SELF, ON_CLOSE) == LUA_TNIL) return 0;
    clear_slot(L, SELF, ON_CLOSE);
    lua_call(L, 0, 0);
    return 0;
}

static int new_channel(lua_State *L) {
    const char *usage = "loophost.channel([capacity], [onClose])";
    Runtime *rt = runtime_of(L);
    lua_settop(L, 2);
    lua_Integer capacity = lua_isnil(L, 1) ? 0 : check_count(L, 1, 0, usage);
    if (!lua_isnil(L, 2)) check_callable(L, 2, usage);
    Channel *channel = (Channel *)source_new(rt, L, &channel_type, ON_CLOSE);
    channel->source.capacity = capacity;
    channel->first = 0;
    channel->size = 4;
    lua_newtable(L);
    lua_setiuservalue(L, -2, MESSAGES);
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
