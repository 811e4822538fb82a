#include "io/http/response.h"

#include "io/scripts.h"
#include "io/stream.h"
#include "io/values.h"

#include <limits.h>
#include <string.h>

enum { TEXT_LIMIT_MIB = 256, TEXT_LIMIT = TEXT_LIMIT_MIB << 20 };

// ---- Headers ----

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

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
    for (char *letter = head->memory + start; *letter; letter++) {
        if (*letter >= 'A' && *letter <= 'Z') *letter += 'a' - 'A';
    }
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

lua_Integer response_push(lua_State *L, long status, const char *url, const Bytes *head) {
    scripts_require(L, "loophost.fetch");
    lua_getfield(L, -1, "respond");
    lua_pushinteger(L, status);
    lua_pushstring(L, url);
    lua_pushlstring(L, head->size ? head->memory : "", head->size);
    lua_pushcfunction(L, method_text);
    lua_call(L, 4, 2);
    lua_Integer packing = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return packing;
}
