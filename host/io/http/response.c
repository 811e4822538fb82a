#include "io/http/response.h"

#include "io/stream.h"
#include "io/values.h"

#include <limits.h>
#include <string.h>

enum { TEXT_LIMIT_MIB = 256, TEXT_LIMIT = TEXT_LIMIT_MIB << 20 };

// ---- Headers ----

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

// Unlike tolower, the same in every locale.
static char to_lower(char byte) { return byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte; }

static bool add_value(Bytes *head, const char *value, const char *end) {
    while (value < end && is_blank(*value)) value++;
    while (value < end && is_blank(end[-1])) end--;
    return bytes_append(head, value, (size_t)(end - value)) && bytes_append(head, "", 1);
}

bool head_add(Bytes *head, const char *line, size_t size) {
    const char *colon = memchr(line, ':', size), *end = line + size;
    if (memchr(line, '\0', size)) return true;
    if (is_blank(line[0]) && head->size > 0) { // the last value goes on
        head->memory[head->size - 1] = ' ';
        return add_value(head, line, end);
    }
    if (!colon) return true;
    size_t start = head->size;
    if (!add_value(head, line, colon)) return false;
    for (char *letter = head->memory + start; *letter; letter++) *letter = to_lower(*letter);
    return add_value(head, colon + 1, end);
}

static const char *after(const char *text) { return text + strlen(text) + 1; }

const char *head_find(const Bytes *head, const char *name, const char *previous) {
    for (const char *at = previous ? after(previous) : head->memory;
         at && at < head->memory + head->size; at = after(after(at))) {
        if (strcmp(at, name) == 0) return after(at);
    }
    return NULL;
}

// libcurl would believe the last, or its first digits, and so take a part of a body for the whole.
bool head_has_one_length(const Bytes *head) {
    long long known = -1;
    for (const char *value = NULL; (value = head_find(head, "content-length", value));) {
        for (const char *at = value; at == value || *at; at += strspn(at, ", \t")) {
            size_t digits = strspn(at, "0123456789");
            long long length = strtoll(at, NULL, 10);
            if (!digits || length == LLONG_MAX || (known >= 0 && length != known)) return false;
            known = length;
            at += digits;
        }
    }
    return true;
}

// Replaces the list of values on top of the stack with their text.
static void join_values(lua_State *L, const char *name) {
    int list = lua_gettop(L);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(L, list); i++) {
        // A cookie has commas of its own.
        if (i > 1) luaL_addstring(&text, strcmp(name, "set-cookie") == 0 ? "\n" : ", ");
        lua_rawgeti(L, list, i);
        luaL_addvalue(&text);
    }
    luaL_pushresult(&text);
    lua_remove(L, list);
}

static int hint_at_get(lua_State *L) {
    return luaL_error(L, "headers is a plain table: write headers[\"content-type\"]");
}

// Finds a header whose name was not given in lower case.
static int headers_index(lua_State *L) {
    size_t size;
    const char *name = lua_tolstring(L, 2, &size);
    if (!name || !lua_istable(L, 1)) return 0;
    luaL_Buffer lower;
    luaL_buffinit(L, &lower);
    for (size_t i = 0; i < size; i++) luaL_addchar(&lower, to_lower(name[i]));
    luaL_pushresult(&lower);
    if (lua_rawget(L, 1) == LUA_TNIL && strcmp(name, "get") == 0) lua_pushcfunction(L, hint_at_get);
    return 1;
}

// The values of a repeated name are gathered first, as joining one by one takes quadratic time.
static void push_headers(lua_State *L, const Bytes *head) {
    lua_createtable(L, 0, 8);
    int headers = lua_gettop(L);
    bool has_lists = false;
    for (const char *at = head->memory; at && at < head->memory + head->size;
         at = after(after(at))) {
        int type = lua_getfield(L, headers, at);
        if (type == LUA_TSTRING) {
            has_lists = true;
            lua_createtable(L, 2, 0);
            lua_insert(L, -2);
            lua_rawseti(L, -2, 1);
        }
        lua_pushstring(L, after(at));
        if (type != LUA_TNIL) lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        lua_setfield(L, headers, at);
        lua_settop(L, headers);
    }
    for (lua_pushnil(L); has_lists && lua_next(L, headers); lua_settop(L, headers + 1)) {
        if (!lua_istable(L, -1)) continue;
        const char *name = lua_tostring(L, -2);
        join_values(L, name);
        lua_setfield(L, headers, name);
    }
    lua_settop(L, headers);
}

// ---- text() ----

typedef struct Text {
    IoJob job; // its anchor is the body, which must not close as garbage
    Stream *body;
} Text;

// Unlike a read that is given up, this ends the transfer.
static void text_cancel(IoJob *job) { stream_close(((Text *)job)->body); }

static void text_destroy(IoJob *job) {
    if (((Text *)job)->body) job_unref(((Text *)job)->body);
}

static void on_read(lua_State *L, void *data) {
    Text *text = data;
    lua_settop(L, 2);
    if (!lua_toboolean(L, 1)) {
        job_reject(L, &text->job);
    } else if (lua_isnil(L, 2) && stream_is_closing(text->body)) {
        push_system_error(L, UV_EBADF, "text", NULL);
        job_reject(L, &text->job);
    } else if (lua_isnil(L, 2) || lua_rawlen(L, 2) <= TEXT_LIMIT) {
        if (lua_isnil(L, 2)) lua_pushliteral(L, "");
        job_resolve(L, &text->job, 1);
    } else {
        stream_close(text->body);
        lua_pushfstring(L, "EMSGSIZE: text() takes %d MiB at most; read response.body in parts",
                        TEXT_LIMIT_MIB);
        wrap_error(L, "EMSGSIZE");
        job_reject(L, &text->job);
    }
}

static int method_text(lua_State *L) {
    static const IoJobType type = {
        .what = "text", .size = sizeof(Text), .cancel = text_cancel, .destroy = text_destroy};
    check_no_more(L, 1);
    lua_settop(L, 1);
    if (lua_istable(L, 1)) lua_getfield(L, 1, "body");
    Stream *body = stream_test(L, -1);
    luaL_argcheck(L, body && lua_istable(L, 1), 1,
                  "expected a response; call text with ':', not '.'");
    Backend *io = ((IoJob *)body)->io;
    Text *text = job_new(L, io, &type);
    if (!text) return 1;
    lh_set_ref(io->loop, text->job.id, false); // that is for its read to do
    text->body = job_ref((IoJob *)body);
    lua_pushvalue(L, 2);
    text->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushcfunction(L, stream_method_read);
    lua_pushvalue(L, 2);
    lua_pushinteger(L, TEXT_LIMIT + 1);
    if (!lh_call(io->loop, L, 2, (lh_callback){on_read, job_unref, job_ref(&text->job)}))
        return luaL_error(L, "not enough memory");
    return 1;
}

// ---- The response ----

static int hint_at_json(lua_State *L) {
    return luaL_error(L, "a response has no json(): with lua-cjson, write "
                         "require(\"cjson\").decode(await(response:text()))");
}

// Gives the table on top of the stack those methods, or with NULL the look-up of headers. The
// metatable is stored only once it is whole, as making it can raise.
static void set_metatable(lua_State *L, const char *name, const luaL_Reg *methods) {
    if (luaL_getmetatable(L, name) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_createtable(L, 0, 1);
        if (methods) {
            lua_newtable(L);
            luaL_setfuncs(L, methods, 0);
        } else {
            lua_pushcfunction(L, headers_index);
        }
        lua_setfield(L, -2, "__index");
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, name);
    }
    lua_setmetatable(L, -2);
}

void response_push(lua_State *L, long status, const char *url, const Bytes *head) {
    lua_createtable(L, 0, 5);
    lua_pushinteger(L, status);
    lua_setfield(L, -2, "status");
    lua_pushboolean(L, status >= 200 && status < 300);
    lua_setfield(L, -2, "ok");
    lua_pushstring(L, url);
    lua_setfield(L, -2, "url");
    push_headers(L, head);
    set_metatable(L, "loophost.headers", NULL);
    lua_setfield(L, -2, "headers");
    set_metatable(L, "loophost.response",
                  (const luaL_Reg[]){{"text", method_text}, {"json", hint_at_json}, {NULL, NULL}});
}
