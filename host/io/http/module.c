// The table of loophost.http. It loads no library: each function does, when it is first called.
#include "io/http/fetch.h"

int luaopen_loophost_http(lua_State *L) {
    backend_new_module(L, (const luaL_Reg[]){{"fetch", http_fetch}, {NULL, NULL}});
    return 1;
}
