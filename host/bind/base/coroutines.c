#include "bind/base/coroutines.h"

#include "bind/base/runtime.h"

// Between these two, the pool grows with demand. Each cycle of the collector then takes away the
// coroutines that nothing has needed since the one before.
#define KEPT_SPARE 256
#define MOST_SPARE 16384

static void arm_trimmer(Runtime *rt) {
    Coroutines *pool = &rt->coroutines;
    pool->is_trimmed = true;
    pool->least_spare = pool->spare_count;
    lua_pushnil(rt->shelf);
    lua_replace(rt->shelf, SHELF_POOL_TRIMMER);
}

// The finalizer of an object that comes back each time, so that arming it takes no memory.
static int trim_pool(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    Coroutines *pool = &rt->coroutines;
    int kept = pool->spare_count - pool->least_spare;
    if (kept < KEPT_SPARE) kept = KEPT_SPARE;
    if (kept < pool->spare_count) lua_settop(pool->spare, pool->spare_count = kept);
    lua_getmetatable(L, 1);
    lua_setmetatable(L, 1);
    shelf_set(rt, L, SHELF_POOL_TRIMMER);
    pool->is_trimmed = false;
    if (pool->spare_count > KEPT_SPARE) arm_trimmer(rt);
    return 0;
}

void coroutines_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", trim_pool}, {NULL, NULL}};
    rt->coroutines.spare = store_new(rt, L, KEPT_SPARE);
    rt->coroutines.capacity = KEPT_SPARE;
    push_weak_table(L, "k");
    shelf_set(rt, L, SHELF_COROUTINES);
    lua_newuserdatauv(L, 0, 0);
    lua_createtable(L, 0, 1);
    runtime_set_functions(rt, L, metamethods);
    lua_setmetatable(L, -2);
    shelf_set(rt, L, SHELF_POOL_TRIMMER);
}

void copy_hook(lua_State *from, lua_State *to) {
    lua_sethook(to, lua_gethook(from), lua_gethookmask(from), lua_gethookcount(from));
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

// Lua keeps the function of debug.sethook by coroutine, so a new one does not inherit it.
static void pass_on_debug_hook(Runtime *rt, lua_State *L) {
    int thread = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    shelf_push(rt, L, SHELF_DEBUG_HOOKS);
    if (!lua_isnil(L, -1)) {
        unpack_values(L);
        lua_pushvalue(L, thread);
        lua_insert(L, -2);
        lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
        lua_call(L, 1, 3);
        if (lua_isfunction(L, -3)) lua_call(L, 4, 0);
    }
    lua_settop(L, thread);
}

static lua_State *make_coroutine(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_COROUTINES);
    lua_State *thread = lua_newthread(L);
    lua_pushvalue(L, -1);
    lua_pushboolean(L, true);
    lua_rawset(L, -4);
    lua_remove(L, -2);
    if (UNLIKELY(rt->watchdog.limit))
        watchdog_alert(thread); // or short ones would never be checked
    return thread;
}

lua_State *coroutine_take(Runtime *rt, lua_State *L) {
    Coroutines *pool = &rt->coroutines;
    lua_Hook hook = lua_gethook(L);
    lua_State *thread;
    if (pool->spare_count) {
        if (--pool->spare_count < pool->least_spare) pool->least_spare = pool->spare_count;
        lua_xmove(pool->spare, L, 1);
        thread = lua_tothread(L, -1);
        if (UNLIKELY(lua_gethook(thread) != hook)) copy_hook(L, thread);
    } else {
        thread = make_coroutine(rt, L);
    }
    if (UNLIKELY(hook) && !is_watchdog_hook(hook)) pass_on_debug_hook(rt, L);
    return thread;
}

static bool grow_pool(Coroutines *pool) {
    if (pool->capacity == MOST_SPARE || !lua_checkstack(pool->spare, pool->capacity + 1))
        return false;
    pool->capacity *= 2;
    return true;
}

void coroutine_give_back(Runtime *rt, lua_State *thread) {
    Coroutines *pool = &rt->coroutines;
    if (UNLIKELY(pool->spare_count == pool->capacity) && !grow_pool(pool)) return;
    lua_pushthread(thread);
    lua_xmove(thread, pool->spare, 1);
    if (UNLIKELY(++pool->spare_count > KEPT_SPARE) && !pool->is_trimmed) arm_trimmer(rt);
}
