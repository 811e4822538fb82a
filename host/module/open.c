// What require "loophost" calls. This file is compiled twice: for the library, which gives a
// program the kit and the I/O only if it asks, and with AS_MODULE for loophost.so, which has both.
#include "bind/api/attach.h"
#include "module/driver.h"
#include "module/stock.h"

#if defined(AS_MODULE) && defined(WITH_IO)
#include "io/open.h"
#endif

// A program may have no searcher that finds a submodule in its parent's file.
static void preload_submodules(Runtime *rt, lua_State *L) {
#ifdef AS_MODULE
    if (!lh_open_kit(rt)) raise_no_memory(L);
#ifdef WITH_IO
    io_preload(L);
#endif
#endif
    (void)rt, (void)L;
}

int luaopen_loophost(lua_State *L) {
    Runtime *rt = runtime_push(L);
    if (!rt) {
        rt = runtime_build(L, &(lh_config){.on_error = stock_write_error});
        rt->host.is_stock = true;
        stock_watch_exit(rt, L);
        preload_submodules(rt, L);
        shelf_push(rt, L, SHELF_MODULE);
        driver_open(rt, L);
    }
    shelf_push(rt, L, SHELF_MODULE);
    return 1;
}
