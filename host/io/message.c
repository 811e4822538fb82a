// A message is its values, END, and then each table's keys and values, with an END after each.
// Tables are numbered as they are met and written in that order, so that neither side recurses.
#include "io/message.h"

#include <lauxlib.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>

typedef enum Tag {
    TAG_END,
    TAG_NIL,
    TAG_FALSE,
    TAG_TRUE,
    TAG_INTEGER,
    TAG_FLOAT,
    TAG_STRING,    // its size, and its bytes
    TAG_NEW_TABLE, // how many list items and other entries to make room for
    TAG_TABLE,     // its number
} Tag;

enum { WORKING_SLOTS = 12, MAX_PATH_STEPS = 16, MAX_KEY_SIZE = 60 };

// ---- Encoding ----

typedef struct Encoder {
    lua_State *L;
    Bytes *out;
    int first, last; // the values
    int tables;      // the index of a table from each table to its number, and back
    lua_Integer count;
} Encoder;

// Adds `size` bytes to the message, and returns them to be filled.
static inline char *extend(Encoder *encoder, size_t size) {
    Bytes *out = encoder->out;
    if (out->capacity - out->size < size && !bytes_reserve(out, size)) {
        luaL_error(encoder->L, "not enough memory");
    }
    out->size += size;
    return out->memory + out->size - size;
}

static void put(Encoder *encoder, const void *data, size_t size) {
    memcpy(extend(encoder, size), data, size);
}

static void put_tag(Encoder *encoder, Tag tag) { *extend(encoder, 1) = (char)tag; }

// Seven bits to a byte, the lowest first.
static void put_count(Encoder *encoder, uint64_t count) {
    for (; count >= 0x80; count >>= 7) *extend(encoder, 1) = (char)(count | 0x80);
    *extend(encoder, 1) = (char)count;
}

static void put_table(Encoder *encoder, int index) {
    lua_State *L = encoder->L;
    lua_pushvalue(L, index);
    lua_rawget(L, encoder->tables);
    lua_Integer number = lua_tointeger(L, -1);
    lua_pop(L, 1);
    put_tag(encoder, number ? TAG_TABLE : TAG_NEW_TABLE);
    if (number) {
        put_count(encoder, (uint64_t)number);
        return;
    }
    lua_pushvalue(L, index);
    lua_rawseti(L, encoder->tables, ++encoder->count);
    lua_pushvalue(L, index);
    lua_pushinteger(L, encoder->count);
    lua_rawset(L, encoder->tables);

    uint64_t entries = 0, items = lua_rawlen(L, index);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) entries++;
    if (items > entries) items = entries;
    put_count(encoder, items);
    put_count(encoder, entries - items);
}

// False for a value that cannot be copied.
static bool put_value(Encoder *encoder, int index) {
    lua_State *L = encoder->L;
    switch (lua_type(L, index)) {
    case LUA_TNIL: put_tag(encoder, TAG_NIL); return true;
    case LUA_TBOOLEAN:
        put_tag(encoder, lua_toboolean(L, index) ? TAG_TRUE : TAG_FALSE);
        return true;
    case LUA_TTABLE: put_table(encoder, index); return true;
    case LUA_TNUMBER:
        if (lua_isinteger(L, index)) {
            put_tag(encoder, TAG_INTEGER);
            put_count(encoder, (uint64_t)lua_tointeger(L, index));
        } else {
            put_tag(encoder, TAG_FLOAT);
            put(encoder, &(lua_Number){lua_tonumber(L, index)}, sizeof(lua_Number));
        }
        return true;
    case LUA_TSTRING: {
        size_t size;
        const char *text = lua_tolstring(L, index, &size);
        put_tag(encoder, TAG_STRING);
        put_count(encoder, size);
        put(encoder, text, size);
        return true;
    }
    default: return false;
    }
}

// Pushes the step from a table to the entry whose key and value are on top of the stack.
static void push_step(lua_State *L, bool to_key) {
    static const char name_letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    if (to_key) {
        lua_pushliteral(L, ".<key>");
    } else if (lua_type(L, -2) == LUA_TSTRING && lua_rawlen(L, -2) <= MAX_KEY_SIZE) {
        const char *key = lua_tostring(L, -2);
        bool is_name = key[0] > '9' && key[strspn(key, name_letters)] == '\0';
        lua_pushfstring(L, is_name ? ".%s" : "[\"%s\"]", key);
    } else if (lua_type(L, -2) == LUA_TNUMBER || lua_isboolean(L, -2)) {
        lua_pushfstring(L, "[%s]", luaL_tolstring(L, -2, NULL));
        lua_remove(L, -2);
    } else {
        lua_pushfstring(L, "[<%s>]", luaL_typename(L, -2));
    }
}

// Raises for the value at `index`, which is in table `number`, or is an argument if that is 0. Each
// table is held by an earlier one or is an argument, so one pass backwards finds a path.
static void refuse(Encoder *encoder, int index, lua_Integer number) {
    lua_State *L = encoder->L;
    const char *type = luaL_typename(L, index);
    lua_pushvalue(L, index);
    lua_pushliteral(L, "");
    int path = lua_gettop(L), sought = path - 1, table = path + 1, steps = 0;
    for (; number > 0; number--, lua_settop(L, path)) {
        lua_rawgeti(L, encoder->tables, number);
        for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
            bool is_value = lua_rawequal(L, -1, sought);
            if (!is_value && !lua_rawequal(L, -2, sought)) continue;
            if (++steps <= MAX_PATH_STEPS)
                push_step(L, !is_value);
            else
                lua_pushstring(L, steps == MAX_PATH_STEPS + 1 ? ".." : "");
            lua_pushvalue(L, path);
            lua_concat(L, 2);
            lua_replace(L, path);
            lua_copy(L, table, sought);
            break;
        }
    }
    int arg = encoder->first;
    while (arg < encoder->last && !lua_rawequal(L, arg, sought)) arg++;
    const char *format = "message%s is a %s, which cannot be copied";
    luaL_argerror(L, arg, lua_pushfstring(L, format, lua_tostring(L, path), type));
}

void message_encode(lua_State *L, int first, Bytes *out) {
    Encoder encoder = {.L = L, .out = out, .first = first, .last = lua_gettop(L)};
    luaL_checkstack(L, WORKING_SLOTS, NULL);
    // This is the only step that can run a finalizer, so it comes first.
    for (int i = first; i <= encoder.last && !encoder.tables; i++) {
        if (!lua_istable(L, i)) continue;
        lua_createtable(L, 2, 2);
        encoder.tables = encoder.last + 1;
    }
    out->start = out->size = 0;
    for (int i = first; i <= encoder.last; i++) {
        if (!put_value(&encoder, i)) refuse(&encoder, i, 0);
    }
    put_tag(&encoder, TAG_END);

    int table = encoder.tables + 1, key = table + 1, value = key + 1;
    for (lua_Integer number = 1; number <= encoder.count; number++, lua_pop(L, 1)) {
        lua_rawgeti(L, encoder.tables, number);
        for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
            if (!put_value(&encoder, key)) refuse(&encoder, key, number);
            if (!put_value(&encoder, value)) refuse(&encoder, value, number);
        }
        put_tag(&encoder, TAG_END);
    }
    lua_settop(L, encoder.last);
}

// ---- Decoding ----

typedef struct Decoder {
    lua_State *L;
    const char *data;
    size_t size;
    uint64_t entries; // how many more the message can hold, which bounds the room that is made
    int tables;       // the index of the list of tables; nil until there is one
    lua_Integer count;
} Decoder;

static void expect(const Decoder *decoder, bool holds) {
    if (!holds) luaL_error(decoder->L, "malformed message");
}

static const char *take(Decoder *decoder, uint64_t size) {
    expect(decoder, size <= decoder->size);
    decoder->data += size;
    decoder->size -= size;
    return decoder->data - size;
}

static uint64_t take_count(Decoder *decoder) {
    uint64_t count = 0;
    for (int shift = 0;; shift += 7) {
        expect(decoder, shift < 64);
        uint8_t digit = (uint8_t)*take(decoder, 1);
        count |= (uint64_t)(digit & 0x7f) << shift;
        if (digit < 0x80) return count;
    }
}

static int take_room(Decoder *decoder) {
    uint64_t room = take_count(decoder);
    expect(decoder, room <= decoder->entries && room <= INT_MAX);
    decoder->entries -= room;
    return (int)room;
}

static void take_new_table(Decoder *decoder) {
    int items = take_room(decoder), others = take_room(decoder);
    if (decoder->count == 0) {
        lua_createtable(decoder->L, 2, 0);
        lua_replace(decoder->L, decoder->tables);
    }
    lua_createtable(decoder->L, items, others);
    lua_pushvalue(decoder->L, -1);
    lua_rawseti(decoder->L, decoder->tables, ++decoder->count);
}

// Pushes a value, or returns false at an END.
static bool take_value(Decoder *decoder) {
    lua_State *L = decoder->L;
    switch (*take(decoder, 1)) {
    case TAG_END: return false;
    case TAG_NIL: lua_pushnil(L); break;
    case TAG_FALSE: lua_pushboolean(L, false); break;
    case TAG_TRUE: lua_pushboolean(L, true); break;
    case TAG_INTEGER: lua_pushinteger(L, (lua_Integer)take_count(decoder)); break;
    case TAG_NEW_TABLE: take_new_table(decoder); break;
    case TAG_FLOAT: {
        lua_Number number;
        memcpy(&number, take(decoder, sizeof number), sizeof number);
        lua_pushnumber(L, number);
        break;
    }
    case TAG_STRING: {
        uint64_t size = take_count(decoder);
        lua_pushlstring(L, take(decoder, size), size);
        break;
    }
    case TAG_TABLE: {
        uint64_t number = take_count(decoder);
        expect(decoder, number >= 1 && number <= (uint64_t)decoder->count);
        lua_rawgeti(L, decoder->tables, (lua_Integer)number);
        break;
    }
    default: expect(decoder, false);
    }
    return true;
}

int message_decode(lua_State *L, const char *data, size_t size) {
    Decoder decoder = {L, data, size, size / 2, lua_gettop(L) + 1, 0};
    luaL_checkstack(L, WORKING_SLOTS, NULL);
    lua_pushnil(L);
    while (take_value(&decoder)) luaL_checkstack(L, WORKING_SLOTS, "too many values in a message");
    for (lua_Integer number = 1; number <= decoder.count; number++, lua_pop(L, 1)) {
        lua_rawgeti(L, decoder.tables, number);
        while (take_value(&decoder)) {
            expect(&decoder, take_value(&decoder));
            lua_rawset(L, -3); // raises for a key that is nil or NaN
        }
    }
    expect(&decoder, decoder.size == 0);
    lua_remove(L, decoder.tables);
    return lua_gettop(L) - decoder.tables + 1;
}
