// The pool of coroutines, which grows with demand and shrinks with the collector's cycles.
#include "bind/base/coroutines.h"

#include "bind/base/runtime.h"

// Between these two, the pool grows with demand. Each cycle of the collector then takes away the
// coroutines that nothing has needed since the one before.
#define KEPT_SPARE 256
#define MOST_SPARE 16384

// Lets go of the trimmer, so that the collector's next cycle finalizes it and runs trim_pool.
static void arm_trimmer(Runtime *rt) {
    Coroutines *pool = &rt->coroutines;
    pool->is_trimmed = true;
    pool->least_spare = pool->spare_count;
    shelf_clear(rt, SHELF_POOL_TRIMMER);
}

// Drops the coroutines that were not needed since arm_trimmer. It is the finalizer of the trimmer,
// which it revives, so that arming that again takes no memory.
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

// Enters the coroutine on top in the set of all that the loop has.
static lua_State *enrol(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_COROUTINES);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    return lua_tothread(L, -1);
}

// Pushes a coroutine from the pool, or a new one, with the hook of L.
ALWAYS_INLINE lua_State *take(Runtime *rt, lua_State *L, lua_Hook hook) {
    Coroutines *pool = &rt->coroutines;
    if (pool->spare_count) {
        if (--pool->spare_count < pool->least_spare) pool->least_spare = pool->spare_count;
        lua_xmove(pool->spare, L, 1);
        lua_State *thread = lua_tothread(L, -1);
        if (UNLIKELY(lua_gethook(thread) != hook)) copy_hook(L, thread);
        return thread;
    }
    lua_newthread(L);
    lua_State *thread = enrol(rt, L);
    // The watchdog looks at once, or it would never check a chain of short-lived coroutines.
    if (UNLIKELY(rt->watchdog.limit) && !is_shared_hook(hook)) watchdog_alert(thread);
    return thread;
}

// Pushes a coroutine made by a debugger's own coroutine.create, since its hook must meet no other.
// If there is no such function, or its result is not new and empty, this pushes nothing.
static lua_State *create_for_debugger(Runtime *rt, lua_State *L) {
    if (!push_replaced_create(L)) return NULL;
    lua_pushvalue(L, -1); // any function will do, as the coroutine never runs it
    lua_call(L, 1, 1);
    lua_State *thread = lua_tothread(L, -1);
    shelf_push(rt, L, SHELF_COROUTINES);
    lua_pushvalue(L, -2);
    bool is_new = lua_rawget(L, -2) == LUA_TNIL && thread && thread != rt->main &&
                  lua_status(thread) == LUA_OK && !lua_getstack(thread, 0, &(lua_Debug){0});
    lua_pop(L, is_new ? 2 : 3);
    if (!is_new) return NULL;
    lua_settop(thread, 0);
    return enrol(rt, L);
}

// As take, while a tool has a hook. Lua keeps the function of debug.sethook by coroutine, so no
// coroutine inherits it: each is given that of the main thread here.
static lua_State *take_for_tool(Runtime *rt, lua_State *L, lua_Hook hook) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int first = lua_gettop(L) + 1;
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    int count = rt->watchdog.has_debug_library ? script_hook_push(rt, L) : 0;
    if (!count || !lua_isfunction(L, first)) {
        lua_settop(L, first - 1);
        return take(rt, L, hook);
    }
    lua_State *thread = create_for_debugger(rt, L);
    if (!thread) thread = take(rt, L, hook);
    lua_pushvalue(L, -1);
    lua_rotate(L, first, 2);
    script_hook_set(rt, L, count);
    return thread;
}

lua_State *coroutine_take(Runtime *rt, lua_State *L) {
    lua_Hook hook = lua_gethook(L);
    return UNLIKELY(hook) && !is_watchdog_hook(hook) ? take_for_tool(rt, L, hook)
                                                     : take(rt, L, hook);
}

// False if the pool is at its limit, or memory ran out.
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
