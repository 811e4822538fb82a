// What a script asked for, and what a redirect makes of that.
#ifndef IO_HTTP_REQUEST_H
#define IO_HTTP_REQUEST_H

#include "io/http/library.h"

#ifdef HAS_CURL

// Why a request cannot go on. With no `code`, it can.
typedef struct Refusal {
    const char *code, *reason;
} Refusal;

#define OUT_OF_MEMORY ((Refusal){"ENOMEM", "not enough memory"})

// The checked arguments of fetch. They point into values on Lua's stack.
typedef struct Arguments {
    const char *url, *method, *ca;
    const char *headers; // lines as libcurl takes them, each with a zero byte after it
    const char *text;
    size_t headers_size;
    int64_t length; // of the body; -1 for a stream that was given none
    bool has_body, follows;
} Arguments;

typedef struct HttpRequest {
    Bytes memory; // what `is` points into
    Arguments is;
    CURLU *url;
    Bytes origin; // its scheme, host and port, and a zero byte
    struct curl_slist *lines;
    int redirects;
    bool has_left_origin, has_lost_body, uses_tls;
} HttpRequest;

// Raises for a wrong argument. Leaves the body on top of the stack if it is a stream, or else nil.
Arguments request_check(lua_State *L);

// Each of these may be followed only by request_free if it refuses.
Refusal request_init(HttpRequest *zeroed, const Curl *curl, const Arguments *arguments);
Refusal request_redirect(HttpRequest *request, const Curl *curl, long status, const char *location);
Refusal request_apply(HttpRequest *request, const Curl *curl, CURL *easy);

// Sets `text` to the URL with no password or fragment, and a zero byte. Only request_free may
// follow.
bool request_show_url(HttpRequest *request, const Curl *curl, Bytes *text);

void request_free(HttpRequest *request, const Curl *curl);

#endif
#endif
