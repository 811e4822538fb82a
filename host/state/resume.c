#include "state/resume.h"

#include <lauxlib.h>
#include <stdbool.h>

// The upvalues. Debuggers expect the coroutine of a wrapped function in the first.
#define WRAPPED lua_upvalueindex(1)
#define RESUMER lua_upvalueindex(2)
#define CLOSE lua_upvalueindex(3)

static void pass_on_interrupt(const Resumer *resumer, lua_State *from, lua_State *to) {
    lua_Hook stopper = resumer->stopper;
    if (stopper && to && lua_gethook(from) == stopper && lua_gethookcount(from) == 1)
        lua_sethook(to, stopper, LUA_MASKCOUNT, 1);
}

void resume_interrupt(Resumer *resumer, lua_State *main) {
    resumer->stopper = lua_gethook(main);
    pass_on_interrupt(resumer, main, resumer->running);
}

// Resumes `thread` with the `count` values on top, and leaves its results or its error there.
static bool run(lua_State *L, lua_State *thread, int count) {
    Resumer *resumer = lua_touserdata(L, RESUMER);
    if (!lua_checkstack(thread, count)) {
        lua_pushliteral(L, "too many arguments to resume");
        return false;
    }
    lua_xmove(L, thread, count);
    lua_State *outer = resumer->running;
    resumer->running = thread;
    pass_on_interrupt(resumer, L, thread);
    int status = lua_resume(thread, L, count, &count);
    resumer->running = outer;
    pass_on_interrupt(resumer, thread, outer);

    bool has_failed = status != LUA_OK && status != LUA_YIELD;
    if (!has_failed && !lua_checkstack(L, count + 1)) {
        lua_pop(thread, count);
        lua_pushliteral(L, "too many results to resume");
        return false;
    }
    lua_xmove(thread, L, has_failed ? 1 : count);
    return !has_failed;
}

static int resume(lua_State *L) {
    lua_State *thread = lua_tothread(L, 1);
    luaL_argexpected(L, thread, 1, "thread");
    if (run(L, thread, lua_gettop(L) - 1)) {
        lua_pushboolean(L, true);
        lua_replace(L, 1);
        return lua_gettop(L);
    }
    lua_pushboolean(L, false);
    lua_insert(L, -2);
    return 2;
}

static int call_wrapped(lua_State *L) {
    lua_State *thread = lua_tothread(L, WRAPPED);
    if (run(L, thread, lua_gettop(L))) return lua_gettop(L);
    int status = lua_status(thread);
    if (status != LUA_OK && status != LUA_YIELD) { // a <close> variable may replace the error
        lua_pushvalue(L, CLOSE);
        lua_pushvalue(L, WRAPPED);
        lua_call(L, 1, 2);
    }
    if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
        luaL_where(L, 1);
        lua_insert(L, -2);
        lua_concat(L, 2);
    }
    return lua_error(L);
}

static int wrap(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_State *thread = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    lua_pushvalue(L, RESUMER);
    lua_pushvalue(L, CLOSE);
    lua_pushcclosure(L, call_wrapped, 3);
    return 1;
}

void resume_open(lua_State *L, Resumer *resumer) {
    static const luaL_Reg functions[] = {{"resume", resume}, {"wrap", wrap}, {NULL, NULL}};
    lua_getglobal(L, "coroutine");
    lua_pushnil(L);
    lua_pushlightuserdata(L, resumer);
    lua_getfield(L, -3, "close");
    luaL_setfuncs(L, functions, 3);
    lua_pop(L, 1);
}
