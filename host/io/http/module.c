// The table of loophost.http. It loads no library: each function does, when it is first called.
#include "io/http/fetch.h"
#include "io/scripts.h"

int luaopen_loophost_http(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"fetch", http_fetch}, {"serve", scripts_serve}, {NULL, NULL}};
    scripts_require(L, "loophost.fetch"); // now, before a script has given a new use to `type`
    backend_new_module(L, functions);
    return 1;
}
