#include "bind/base/coroutines.h"

#include "bind/base/runtime.h"

#define MOST_SPARE 256

void coroutines_open(Runtime *rt, lua_State *L) {
    rt->coroutines.spare = store_new(rt, L, MOST_SPARE);
}

void copy_hook(lua_State *from, lua_State *to) {
    lua_sethook(to, lua_gethook(from), lua_gethookmask(from), lua_gethookcount(from));
}

lua_State *coroutine_take(Runtime *rt, lua_State *L) {
    if (!rt->coroutines.spare_count) {
        lua_State *fresh = lua_newthread(L);
        if (UNLIKELY(rt->watchdog.limit))
            watchdog_alert(fresh); // or short ones would never be checked
        return fresh;
    }
    rt->coroutines.spare_count--;
    lua_xmove(rt->coroutines.spare, L, 1);
    lua_State *thread = lua_tothread(L, -1);
    if (UNLIKELY(lua_gethook(thread) != lua_gethook(L))) copy_hook(L, thread);
    return thread;
}

int coroutine_close(lua_State *thread, lua_State *from) {
#if LUA_VERSION_RELEASE_NUM >= 50406
    return lua_closethread(thread, from);
#elif LUA_VERSION_RELEASE_NUM == 50405
    return lua_resetthread(thread, from);
#else
    (void)from;
    return lua_resetthread(thread);
#endif
}

void coroutine_give_back(Coroutines *pool, lua_State *thread) {
    if (pool->spare_count == MOST_SPARE) return;
    lua_pushthread(thread);
    lua_xmove(thread, pool->spare, 1);
    pool->spare_count++;
}
