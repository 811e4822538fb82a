#include "io/http/library.h"

#ifdef HAS_CURL

#include "port/http.h"

static bool open_library(uv_lib_t *library) {
    static const char *const names[] = {LIBCURL_NAMES};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (uv_dlopen(names[i], library) == 0) return true;
        uv_dlclose(library);
    }
    return false;
}

void curl_load(lua_State *L, Curl *curl) {
    uv_lib_t library;
    bool found = open_library(&library);
#define FIND(name) found = found && uv_dlsym(&library, "curl_" #name, (void **)&curl->name) == 0;
    CURL_FUNCTIONS(FIND)
    if (!found || curl->version_info(CURLVERSION_NOW)->version_num < OLDEST_CURL_NUMBER)
        luaL_error(L, "fetch needs libcurl " OLDEST_CURL " or later (Debian: libcurl4)");
    CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    if (code) luaL_error(L, "cannot start libcurl: %s", curl->easy_strerror(code));
}

#endif
