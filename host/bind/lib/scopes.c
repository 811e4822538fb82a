#include "bind/lib/scopes.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/cancel.h"
#include "bind/work/pause.h"

#define MOST_DEPTH 1000

static Scope *check_scope(Runtime *rt, lua_State *L, const char *usage) {
    return check_self(rt, L, SHELF_SCOPE_META, "scope", usage);
}

// Calls the function at `function` with what follows it, and releases the scope.
static int call_in(Runtime *rt, lua_State *L, Scope *scope, int function) {
    bool succeeded = scope_call(rt, L, scope, lua_gettop(L) - function, LUA_MULTRET);
    scope_unref(rt, scope);
    if (!succeeded) raise_failure(L, false);
    return lua_gettop(L) - function + 1;
}

static int run(lua_State *L) {
    Runtime *rt = runtime_of(L);
    const Scope *scope = check_scope(rt, L, "scope:run(fn, ...)");
    check_callable(L, 2, "scope:run(fn, ...)");
    if (scope_is_cancelled(scope))
        return luaL_error(L, "this scope has been cancelled; make a new one");
    lua_pushvalue(L, 1);
    return call_in(rt, L, scope_ref(rt, L), 2);
}

static int unscoped(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "loophost.unscoped(fn, ...)");
    scope_push(rt, L, &current_loop(rt)->root);
    return call_in(rt, L, scope_ref(rt, L), 1);
}

static int cancel(lua_State *L) {
    Runtime *rt = runtime_of(L);
    if (!check_scope(rt, L, "scope:cancel()")->cancelled) {
        traceback_push_caller(L, "cancelled here");
        lua_setiuservalue(L, 1, SCOPE_CANCEL_TRACEBACK);
    }
    activation_check(rt, L);
    lua_pushvalue(L, 1);
    Scope *scope = scope_ref(rt, L);
    bool succeeded = scope_cancel(rt, L, scope);
    scope_unref(rt, scope);
    if (!succeeded) raise_failure(L, false);
    return 0;
}

static int pause_scope(lua_State *L) {
    Runtime *rt = runtime_of(L);
    scope_pause(rt, check_scope(rt, L, "scope:pause()"));
    return 0;
}

static int resume(lua_State *L) {
    Runtime *rt = runtime_of(L);
    scope_resume(rt, L, check_scope(rt, L, "scope:resume()"));
    return 0;
}

static int new_scope(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Scope *parent = rt->scope;
    if (parent->depth == MOST_DEPTH)
        return luaL_error(L,
                          "scopes nest %d deep at most; make this one with "
                          "loophost.unscoped(loophost.scope)",
                          MOST_DEPTH);
    Scope *scope = lua_newuserdatauv(L, sizeof *scope, SCOPE_SLOTS);
    *scope = (Scope){.loop = parent->loop, .parent = parent, .depth = parent->depth + 1};
    shelf_set_metatable(rt, L, SHELF_SCOPE_META);
    scope_push(rt, L, parent);
    lua_setiuservalue(L, -2, SCOPE_PARENT);
    return 1;
}

static int is_cancelled(lua_State *L) {
    lua_pushboolean(L, is_cancellation(runtime_of(L), L, 1));
    return 1;
}

void scopes_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {
        {"run", run}, {"cancel", cancel}, {"pause", pause_scope}, {"resume", resume}, {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__close", cancel}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"scope", new_scope}, {"unscoped", unscoped}, {"isCancelled", is_cancelled}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_SCOPE_META, "Scope", methods, metamethods);
    runtime_set_functions(rt, L, functions);
}
