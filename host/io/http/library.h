// The functions of libcurl and zlib. They are opened only at the first fetch, since libcurl and the
// thirty libraries behind it take several times as long to load as Lua takes to start.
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

// Each with its result, its name after "curl_", and its parameters.
#define CURL_FUNCTIONS(X)                                                                          \
    X(CURLcode, global_init, long)                                                                 \
    X(curl_version_info_data *, version_info, CURLversion)                                         \
    X(void, free, void *)                                                                          \
    X(struct curl_slist *, slist_append, struct curl_slist *, const char *)                        \
    X(void, slist_free_all, struct curl_slist *)                                                   \
    X(int, strequal, const char *, const char *)                                                   \
    X(int, strnequal, const char *, const char *, size_t)                                          \
    X(CURLU *, url, void)                                                                          \
    X(CURLUcode, url_set, CURLU *, CURLUPart, const char *, unsigned)                              \
    X(CURLUcode, url_get, const CURLU *, CURLUPart, char **, unsigned)                             \
    X(CURLU *, url_dup, const CURLU *)                                                             \
    X(void, url_cleanup, CURLU *)                                                                  \
    X(CURL *, easy_init, void)                                                                     \
    X(CURLcode, easy_setopt, CURL *, CURLoption, ...)                                              \
    X(CURLcode, easy_getinfo, CURL *, CURLINFO, ...)                                               \
    X(CURLcode, easy_pause, CURL *, int)                                                           \
    X(const char *, easy_strerror, CURLcode)                                                       \
    X(void, easy_cleanup, CURL *)                                                                  \
    X(CURLM *, multi_init, void)                                                                   \
    X(CURLMcode, multi_setopt, CURLM *, CURLMoption, ...)                                          \
    X(CURLMcode, multi_add_handle, CURLM *, CURL *)                                                \
    X(CURLMcode, multi_remove_handle, CURLM *, CURL *)                                             \
    X(CURLMcode, multi_socket_action, CURLM *, curl_socket_t, int, int *)                          \
    X(CURLMcode, multi_assign, CURLM *, curl_socket_t, void *)                                     \
    X(CURLMsg *, multi_info_read, CURLM *, int *)                                                  \
    X(CURLMcode, multi_cleanup, CURLM *)                                                           \
    X(CURLSH *, share_init, void)                                                                  \
    X(CURLSHcode, share_setopt, CURLSH *, CURLSHoption, ...)                                       \
    X(CURLSHcode, share_cleanup, CURLSH *)

struct z_stream_s;

// `inflate` is NULL if there is no zlib, or was no zlib.h at the build.
typedef struct Zlib {
    int (*init)(struct z_stream_s *state, int window_bits, const char *version, int state_size);
    int (*inflate)(struct z_stream_s *state, int flush);
    int (*reset)(struct z_stream_s *state);
    int (*end)(struct z_stream_s *state);
} Zlib;

typedef struct Curl {
#define MEMBER(result, name, ...) result (*(name))(__VA_ARGS__);
    CURL_FUNCTIONS(MEMBER)
#undef MEMBER
    Zlib zlib;
} Curl;

// Raises if it cannot. The libraries stay loaded: their threads and exit handlers may outlive us.
void curl_load(lua_State *L, Curl *curl);

#endif
#endif
