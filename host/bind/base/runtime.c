// Makes the runtime and its shelf, and the classes of its objects: see runtime.h.
#include "bind/base/runtime.h"

#include <stdlib.h>

#define REGISTRY_KEY "loophost.runtime"

Runtime *runtime_push(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, REGISTRY_KEY);
    return lua_touserdata(L, -1);
}

int do_nothing(lua_State *L) {
    (void)L;
    return 0;
}

void raise_closed(lua_State *L) {
    luaL_error(L, "the event loop has been closed");
    abort();
}

void raise_no_memory(lua_State *L) {
    lua_pushliteral(L, "not enough memory"); // Lua knows this string, and raises a memory error
    lua_error(L);
    abort();
}

void runtime_set_functions(Runtime *rt, lua_State *L, const luaL_Reg *functions) {
    // The first upvalue is the quicker to read, and the second keeps the runtime alive.
    lua_pushlightuserdata(L, rt);
    shelf_push(rt, L, SHELF_RUNTIME);
    luaL_setfuncs(L, functions, 2);
}

void runtime_add_class(Runtime *rt, lua_State *L, ShelfSlot slot, const char *name,
                       const luaL_Reg *methods, const luaL_Reg *metamethods) {
    lua_newtable(L);
    if (methods) {
        lua_newtable(L);
        runtime_set_functions(rt, L, methods);
        lua_setfield(L, -2, "__index");
    }
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__name");
    if (metamethods) runtime_set_functions(rt, L, metamethods);
    shelf_set(rt, L, slot);
}

void *runtime_to_object(Runtime *rt, lua_State *L, int index, ShelfSlot slot) {
    if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
    bool matches = lua_topointer(L, -1) == lua_topointer(rt->shelf, (int)slot);
    lua_pop(L, 1);
    return matches ? lua_touserdata(L, index) : NULL;
}

static void drop_page_values(void *rt, void *thread) { store_drop(rt, thread); }

void push_weak_table(lua_State *L, const char *mode) {
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushstring(L, mode);
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

// Gives the runtime on top its shelf, with the tables that start empty.
static void make_shelf(Runtime *rt, lua_State *L) {
    rt->shelf = lua_newthread(L);
    lua_setiuservalue(L, -2, 1);
    if (!lua_checkstack(rt->shelf, SHELF_SLOTS + LUA_MINSTACK)) raise_no_memory(L);
    lua_settop(rt->shelf, SHELF_SLOTS);
    lua_pushvalue(L, -1);
    shelf_set(rt, L, SHELF_RUNTIME);
    static const ShelfSlot tables[] = {SHELF_THREADS,       SHELF_ORIGINS, SHELF_MAIN_THREADS,
                                       SHELF_DEFERS,        SHELF_AGENDA,  SHELF_BLOCKED,
                                       SHELF_HOLD_STARTERS, SHELF_WARNED};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        lua_newtable(L);
        shelf_set(rt, L, tables[i]);
    }
    push_weak_table(L, "v");
    shelf_set(rt, L, SHELF_HOST_SCOPES);
    push_weak_table(L, "k");
    lua_getmetatable(L, -1);
    shelf_set(rt, L, SHELF_WEAK_KEYS_META);
    lua_pop(L, 1);
}

Runtime *runtime_new(lua_State *L, const lh_config *config, lua_CFunction collect) {
    luaL_checkversion(L);
    Runtime *rt = lua_newuserdatauv(L, sizeof *rt, 1);
    // Closed until it is whole, in case a failure leaves some of its functions within reach.
    *rt = (Runtime){.closed = true, .scope = &rt->base.root};
    rt->tasks = (TaskPool){.drop_values = drop_page_values, .user = rt};
    rt->tasks.memory.resize = lua_getallocf(L, &rt->tasks.memory.user);
    rt->base.root.loop = &rt->base;
    host_init(&rt->host, config);
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    rt->main = lua_tothread(L, -1);
    lua_pop(L, 1);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, collect);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);

    make_shelf(rt, L);
    return rt;
}

void runtime_open(Runtime *rt, lua_State *L) {
    lua_setfield(L, LUA_REGISTRYINDEX, REGISTRY_KEY);
    rt->closed = false;
}
