#include "io/http/request.h"

#ifdef HAS_CURL

#include "io/scripts.h"
#include "io/stream.h"
#include "io/values.h"

#include <string.h>

enum { URL = 1, OPTIONS, BODY, MOST_REDIRECTS = 20 };

// ---- Arguments ----

Arguments request_check(lua_State *L) {
    Arguments arguments = {.url = check_text(L, URL)};
    luaL_argcheck(L, !strpbrk(arguments.url, "\r\n"), URL, "has a line break");
    if (!lua_istable(L, OPTIONS)) check_no_more(L, URL);
    if (lua_isinteger(L, OPTIONS)) lua_settop(L, URL); // the index that Promise.map adds
    check_no_more(L, OPTIONS);
    lua_settop(L, OPTIONS);
    check_options(L, OPTIONS,
                  (const char *const[]){"method", "headers", "body", "redirect", "ca", NULL});
    if (lua_isnil(L, OPTIONS)) {
        lua_newtable(L);
        lua_replace(L, OPTIONS);
    }
    int type = lua_getfield(L, OPTIONS, "body");
    size_t size = 0;
    arguments.has_body = type != LUA_TNIL;
    arguments.text = type == LUA_TSTRING ? lua_tolstring(L, BODY, &size) : NULL;
    bool streams = stream_test(L, BODY);
    if (arguments.has_body && !arguments.text && !streams) {
        const char *format = "option 'body' must be a string or a stream, not a %s";
        luaL_argerror(L, OPTIONS, lua_pushfstring(L, format, lua_typename(L, type)));
    }

    scripts_require(L, "loophost.fetch");
    lua_getfield(L, -1, "check");
    lua_pushvalue(L, OPTIONS);
    lua_pushboolean(L, arguments.has_body);
    lua_pushinteger(L, streams ? -1 : (lua_Integer)size);
    lua_call(L, 3, 6);
    if (!lua_isnil(L, -6)) luaL_argerror(L, OPTIONS, luaL_checkstring(L, -6));
    arguments.method = luaL_checkstring(L, -5);
    arguments.ca = lua_tostring(L, -4);
    arguments.follows = lua_toboolean(L, -3);
    arguments.headers = luaL_checklstring(L, -2, &arguments.headers_size);
    arguments.length = streams ? lua_tointeger(L, -1) : (int64_t)size;
    if (streams)
        lua_pushvalue(L, BODY);
    else
        lua_pushnil(L);
    return arguments;
}

// ---- URLs ----

// Appends the URL's scheme, host and port, with a zero byte.
static bool add_origin(Bytes *origin, const Curl *curl, CURLU *url) {
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    bool fits = true;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        char *part = NULL;
        fits = fits && curl->url_get(url, parts[i], &part, CURLU_DEFAULT_PORT) == CURLUE_OK &&
               bytes_append(origin, part, strlen(part)) && bytes_append(origin, " ", 1);
        curl->free(part);
    }
    return fits && bytes_append(origin, "", 1);
}

// `text` may be relative to the present URL.
static Refusal go_to(HttpRequest *request, const Curl *curl, const char *text) {
    CURLU *from = request->url;
    if (from && (text[0] == '\0' || text[0] == '#')) return (Refusal){0}; // libcurl 7 takes "/"
    CURLU *to = from ? curl->url_dup(from) : curl->url();
    if (!to) return OUT_OF_MEMORY;
    curl->url_set(to, CURLUPART_FRAGMENT, NULL,
                  0); // libcurl 7 would take it for a part of the path
    unsigned flags = CURLU_URLENCODE | CURLU_ALLOW_SPACE | CURLU_NON_SUPPORT_SCHEME;
    char *scheme = NULL;
    if (curl->url_set(to, CURLUPART_URL, text, flags) == CURLUE_OK)
        curl->url_get(to, CURLUPART_SCHEME, &scheme, 0);
    Refusal refusal = {0};
    Bytes previous = bytes_take(&request->origin);
    if (!scheme) {
        refusal = (Refusal){"EINVAL", from ? "redirected to what is not a URL"
                                           : "not a URL, such as https://example.com/"};
    } else if (!(request->uses_tls = curl->strequal(scheme, "https")) &&
               !curl->strequal(scheme, "http")) {
        refusal = (Refusal){"EPROTONOSUPPORT", from ? "redirected away from http and https"
                                                    : "only http and https are supported"};
    } else if (!add_origin(&request->origin, curl, to)) {
        refusal = OUT_OF_MEMORY;
    } else {
        request->has_left_origin |=
            from && !curl->strequal(previous.memory, request->origin.memory);
        request->url = to;
    }
    bytes_free(&previous);
    curl->url_cleanup(refusal.code ? to : from);
    curl->free(scheme);
    return refusal;
}

bool request_show_url(HttpRequest *request, const Curl *curl, Bytes *text) {
    static const CURLUPart hidden[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_FRAGMENT};
    char *url = NULL;
    if (request->url) {
        for (size_t i = 0; i < sizeof hidden / sizeof *hidden; i++)
            curl->url_set(request->url, hidden[i], NULL, 0);
        curl->url_get(request->url, CURLUPART_URL, &url, 0);
    }
    const char *shown = url ? url : request->is.url;
    bool fits = shown && bytes_append(text, shown, strlen(shown) + 1);
    curl->free(url);
    return fits;
}

// ---- The request ----

static void keep(HttpRequest *request, const char **text, size_t size) {
    if (!*text) return;
    const char *copy = request->memory.memory + request->memory.size;
    bytes_append(&request->memory, *text, size);
    *text = copy;
}

Refusal request_init(HttpRequest *request, const Curl *curl, const Arguments *arguments) {
    size_t url = strlen(arguments->url) + 1, method = strlen(arguments->method) + 1;
    size_t ca = arguments->ca ? strlen(arguments->ca) + 1 : 0;
    size_t text = arguments->text ? (size_t)arguments->length : 0;
    size_t headers = arguments->headers_size + 1;
    if (!bytes_reserve(&request->memory, url + method + ca + text + headers)) return OUT_OF_MEMORY;
    request->is = *arguments;
    keep(request, &request->is.url, url);
    keep(request, &request->is.method, method);
    keep(request, &request->is.ca, ca);
    keep(request, &request->is.text, text);
    keep(request, &request->is.headers, headers);
    return go_to(request, curl, arguments->url);
}

// libcurl could follow by itself, but would keep a PUT after a 303, and not all credentials home.
Refusal request_redirect(HttpRequest *request, const Curl *curl, long status,
                         const char *location) {
    Arguments *is = &request->is;
    if (++request->redirects > MOST_REDIRECTS) return (Refusal){"ELOOP", "more than 20 redirects"};
    if (status == 303 ? strcmp(is->method, "HEAD") != 0
                      : status < 303 && strcmp(is->method, "POST") == 0) {
        is->method = "GET";
        is->has_body = false;
        request->has_lost_body = true;
    }
    if (is->has_body && !is->text)
        return (Refusal){"ENOTSUP", "redirected, and a stream cannot be sent twice"};
    return go_to(request, curl, location);
}

static bool is_named(const Curl *curl, const char *line, const char *name) {
    size_t length = strlen(name);
    return curl->strnequal(line, name, length) && (line[length] == ':' || line[length] == ';');
}

static bool is_dropped(const HttpRequest *request, const Curl *curl, const char *line) {
    static const char *const for_origin[] = {"authorization", "proxy-authorization", "cookie",
                                             "host", NULL};
    for (const char *const *name = for_origin; request->has_left_origin && *name; name++) {
        if (is_named(curl, line, *name)) return true;
    }
    return request->has_lost_body && curl->strnequal(line, "content-", strlen("content-"));
}

static bool add_line(HttpRequest *request, const Curl *curl, const char *line) {
    struct curl_slist *lines = curl->slist_append(request->lines, line);
    if (lines) request->lines = lines;
    return lines;
}

static bool make_lines(HttpRequest *request, const Curl *curl) {
    const Arguments *is = &request->is;
    curl->slist_free_all(request->lines);
    request->lines = NULL;
    bool has_type = false, asks_packed = curl->zlib.inflate;
    for (size_t at = 0; at < is->headers_size; at += strlen(is->headers + at) + 1) {
        const char *line = is->headers + at;
        has_type |= is_named(curl, line, "content-type");
        // A range of a packed body could not be unpacked.
        asks_packed &= !is_named(curl, line, "accept-encoding") && !is_named(curl, line, "range");
        if (!is_dropped(request, curl, line) && !add_line(request, curl, line)) return false;
    }
    if (asks_packed && !add_line(request, curl, "Accept-Encoding: gzip, deflate")) return false;
    // Left to itself, libcurl calls any text a form, and waits for leave to send a large body.
    const char *type =
        is->has_body && is->text ? "Content-Type: text/plain;charset=UTF-8" : "Content-Type:";
    return (has_type || add_line(request, curl, type)) && add_line(request, curl, "Expect:");
}

Refusal request_apply(HttpRequest *request, const Curl *curl, CURL *easy) {
    const Arguments *is = &request->is;
    if (!make_lines(request, curl)) return OUT_OF_MEMORY;
    bool failed = curl->easy_setopt(easy, CURLOPT_CURLU, request->url) ||
                  curl->easy_setopt(easy, CURLOPT_HTTPHEADER, request->lines) ||
                  curl->easy_setopt(easy, CURLOPT_CUSTOMREQUEST, is->method) ||
                  curl->easy_setopt(easy, CURLOPT_USERAGENT, "loophost/" LH_VERSION) ||
                  curl->easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L) ||
                  (is->ca && curl->easy_setopt(easy, CURLOPT_CAINFO, is->ca));
    if (is->ca) curl->easy_setopt(easy, CURLOPT_CAPATH, (char *)NULL);
    if (is->has_body && !is->text) {
        curl->easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl->easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)is->length);
    } else if (is->has_body || is->method[0] == 'P') { // POST, PUT and PATCH must state a length
        curl->easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)is->length);
        curl->easy_setopt(easy, CURLOPT_POSTFIELDS, is->text ? is->text : "");
    } else if (strcmp(is->method, "HEAD") == 0) {
        curl->easy_setopt(easy, CURLOPT_NOBODY, 1L);
    }
    return failed ? OUT_OF_MEMORY : (Refusal){0};
}

void request_free(HttpRequest *request, const Curl *curl) {
    curl->url_cleanup(request->url);
    curl->slist_free_all(request->lines);
    bytes_free(&request->memory);
    bytes_free(&request->origin);
    *request = (HttpRequest){0};
}

#endif
