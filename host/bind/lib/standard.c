// Wrappers for coroutine.running, debug.sethook and debug.gethook, which give the same results.
#include "bind/lib/standard.h"

#include "bind/promise/async.h"

bool push_standard_function(lua_State *L, const char *library, const char *name) {
    int top = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    bool is_found = lua_getfield(L, -1, library) == LUA_TTABLE &&
                    lua_getfield(L, -1, name) == LUA_TFUNCTION && lua_iscfunction(L, -1);
    if (is_found)
        lua_remove(L, -3);
    else
        lua_settop(L, top);
    return is_found;
}

// Notes that a script has seen the coroutine of an async function, which must then not be pooled.
static int coroutine_running(lua_State *L) {
    const Runtime *rt = runtime_push(L);
    Activation *activation = own_activation(rt, L);
    if (activation && !rt->closed) activation->promise->exposed = true;
    lua_pushboolean(L, lua_pushthread(L));
    return 2;
}

// Pops a thread, and gives it the hook, mask and count that stand on the stack from `first`.
static void set_hook_of(Runtime *rt, lua_State *L, int first) {
    for (int i = 0; i < 3; i++) lua_pushvalue(L, first + i);
    script_hook_set(rt, L, 3);
}

// Whether L is the main thread or a coroutine of the loop, and not one that a script has made.
static bool is_the_loops(const Runtime *rt, const lua_State *L) {
    const Activation *activation = rt->activation;
    return L == rt->main || own_activation(rt, L) ||
           (activation && !activation->thread && activation->from == L);
}

// Not after an lh_attach that failed halfway, or that found the debug library taken away.
static bool has_hooks(const Runtime *rt) { return rt && rt->watchdog.has_debug_library; }

// Calls Lua's own function, a wrapper's upvalue, with the first `count` values of the stack.
static int call_original(lua_State *L, int count) {
    lua_settop(L, count);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, count, LUA_MULTRET);
    return lua_gettop(L);
}

// debug.sethook. A script is one thread to its author. So a hook that it sets for itself, as a
// coverage tool or a debugger does, goes to its callbacks and async functions too.
static int set_hook(lua_State *L) {
    int first = 1 + lua_isthread(L, 1);
    lua_settop(L, first + 2);
    if (!lua_isnil(L, first)) { // so that an error names this function, and the right argument
        luaL_checkstring(L, first + 1);
        luaL_checktype(L, first, LUA_TFUNCTION);
        luaL_optinteger(L, first + 2, 0);
    }
    Runtime *rt = runtime_push(L);
    if (!has_hooks(rt)) return call_original(L, first + 2);
    if (first > 1)
        lua_pushvalue(L, 1);
    else
        lua_pushthread(L);
    set_hook_of(rt, L, first);
    if (first > 1 || rt->closed || !is_the_loops(rt, L)) return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    set_hook_of(rt, L, first);
    // A debugger that has its own coroutine.create hooks the coroutines that it knows, and fails in
    // any other.
    if (!lua_isnil(L, first) && push_replaced_create(L)) return 0;
    // The coroutines are listed first, as a finalizer may add one meanwhile.
    lua_newtable(L);
    lua_Integer threads = 0;
    shelf_push(rt, L, SHELF_COROUTINES);
    for (lua_pushnil(L); lua_next(L, -2); lua_rawseti(L, -4, ++threads)) lua_copy(L, -2, -1);
    for (; threads > 0; threads--) {
        lua_rawgeti(L, -2, threads);
        set_hook_of(rt, L, first);
    }
    return 0;
}

// debug.gethook.
static int get_hook(lua_State *L) {
    lua_settop(L, 1);
    Runtime *rt = runtime_push(L);
    if (!has_hooks(rt)) return call_original(L, 1);
    if (lua_isthread(L, 1))
        lua_pushvalue(L, 1);
    else
        lua_pushthread(L);
    return script_hook_push(rt, L);
}

// Puts `wrapper` in the place of a function of the debug library, and pushes Lua's own.
static void wrap_debug_function(lua_State *L, const char *name, lua_CFunction wrapper) {
    push_standard_function(L, "debug", name);
    if (lua_tocfunction(L, -1) == wrapper) { // of an earlier loop, which kept Lua's as its upvalue
        lua_getupvalue(L, -1, 1);
        lua_remove(L, -2);
    }
    lua_pushvalue(L, -1);
    lua_pushcclosure(L, wrapper, 1);
    lua_setfield(L, -3, name);
    lua_remove(L, -2);
}

void standard_open(Runtime *rt, lua_State *L) {
    int top = lua_gettop(L);
    if (push_standard_function(L, "coroutine", "running")) {
        lua_pushcfunction(L, coroutine_running);
        lua_setfield(L, -3, "running");
    }
    bool is_found = push_standard_function(L, "debug", "sethook") &&
                    push_standard_function(L, "debug", "gethook");
    lua_settop(L, top);
    if (is_found) {
        wrap_debug_function(L, "sethook", set_hook);
        wrap_debug_function(L, "gethook", get_hook);
    }
    lua_settop(L, top + 2);
    hooks_open(rt, L);
}
