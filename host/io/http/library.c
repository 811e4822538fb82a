#include "io/http/library.h"

#ifdef HAS_CURL

#include "port/http.h"
#include "port/library.h"

static bool open_first(const char *const *names, uv_lib_t *library) {
    while (*names && !library_open(*names, library)) names++;
    return *names;
}

static Zlib load_zlib(void) {
    Zlib zlib = {0};
#if __has_include(<zlib.h>)
    uv_lib_t library;
    if (open_first((const char *const[]){ZLIB_NAMES, NULL}, &library) &&
        uv_dlsym(&library, "inflateInit2_", (void **)&zlib.init) == 0 &&
        uv_dlsym(&library, "inflateReset", (void **)&zlib.reset) == 0 &&
        uv_dlsym(&library, "inflateEnd", (void **)&zlib.end) == 0)
        uv_dlsym(&library, "inflate", (void **)&zlib.inflate);
#endif
    return zlib;
}

void curl_load(lua_State *L, Curl *curl) {
    uv_lib_t library;
    bool found = open_first((const char *const[]){LIBCURL_NAMES, NULL}, &library);
#define FIND(result, name, ...)                                                                    \
    found = found && uv_dlsym(&library, "curl_" #name, (void **)&curl->name) == 0;
    CURL_FUNCTIONS(FIND)
    if (!found || curl->version_info(CURLVERSION_NOW)->version_num < OLDEST_CURL_NUMBER)
        luaL_error(L, "fetch needs libcurl " OLDEST_CURL " or later (Debian: libcurl4)");
    CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    if (code) luaL_error(L, "cannot start libcurl: %s", curl->easy_strerror(code));
    curl->zlib = load_zlib();
}

#endif
