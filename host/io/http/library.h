// libcurl's functions. It is opened only when a script asks for HTTP, since it and the thirty
// libraries behind it take several times as long to load as Lua takes to start.
#ifndef IO_HTTP_LIBRARY_H
#define IO_HTTP_LIBRARY_H

#include "io/backend.h"

#define OLDEST_CURL "7.80"
#define OLDEST_CURL_NUMBER 0x075000

#if __has_include(<curl/curl.h>)
#include <curl/curl.h>
#if LIBCURL_VERSION_NUM >= OLDEST_CURL_NUMBER
#define HAS_CURL
#endif
#endif

#ifdef HAS_CURL

// clang-format off
#define CURL_FUNCTIONS(X)                                                                          \
    X(global_init) X(version_info) X(free) X(slist_append) X(slist_free_all) X(strequal)           \
    X(strnequal) X(url) X(url_set) X(url_get) X(url_dup) X(url_cleanup) X(easy_init)               \
    X(easy_setopt) X(easy_getinfo) X(easy_pause) X(easy_strerror) X(easy_cleanup) X(multi_init)    \
    X(multi_setopt) X(multi_add_handle) X(multi_remove_handle) X(multi_socket_action)              \
    X(multi_assign) X(multi_info_read) X(multi_cleanup)
// clang-format on

typedef struct Curl {
#define MEMBER(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(MEMBER)
#undef MEMBER
} Curl;

// Raises if it cannot. The library stays loaded: its threads and exit handlers may outlive us.
void curl_load(lua_State *L, Curl *curl);

#endif
#endif
