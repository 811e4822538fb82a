#include "bind/base/failures.h"

#include "bind/base/errors.h"

#include <string.h>

// Pops a failure, and leaves the two strings that the result points to.
static lh_error describe(lua_State *L, const Profile *profile, int kind) {
    lh_error error = {.kind = kind & ~ALWAYS_FATAL, .message = NO_MEMORY, .traceback = ""};
    lua_pushcfunction(L, failure_to_text);
    lua_insert(L, -3);
    if (lua_pcall(L, 2, 2, 0) == LUA_OK) {
        error.message = lua_tostring(L, -2);
        error.traceback = lua_tostring(L, -1);
    } else {
        lua_pushnil(L);
    }
    error.fatal = (kind & ALWAYS_FATAL) || strcmp(error.message, NO_MEMORY) == 0 ||
                  (kind == LH_UNCAUGHT_ERROR && profile->stops_on_error) ||
                  (kind == LH_UNHANDLED_REJECTION && profile->stops_on_rejection) ||
                  kind == LH_STALLED || kind == LH_INTERRUPTED;
    return error;
}

Loop *failing_loop(Runtime *rt) {
    Loop *loop = current_loop(rt);
    return loop->schedule.batch ? loop : &rt->base;
}

void report_no_memory(Runtime *rt) {
    failing_loop(rt)->out_of_memory = true;
    call_attention(rt);
}

void ignore_failure(Runtime *rt, lua_State *L) {
    if (is_no_memory(rt, L, -2)) report_no_memory(rt);
    lua_pop(L, 2);
}

// value, traceback, kind, runtime
static int enqueue_failure(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 4);
    Loop *loop = failing_loop(rt);
    lua_pop(L, 1);
    values_reserve(rt, L, &loop->failures, 3);
    values_add(L, &loop->failures, 3);
    loop->failure_count++;
    return 0;
}

void report_directly(Runtime *rt, lua_State *L, int kind) {
    Loop *loop = failing_loop(rt);
    if (rt->closed || rt->watchdog.abort) { // an abort is reported once, when it has unwound
        lua_pop(L, 2);
        return;
    }
    if (kind <= LH_UNHANDLED_REJECTION && lua_getmetatable(L, -2)) {
        shelf_push(rt, L, SHELF_NONFATAL);
        if (lua_rawget(L, -2) != LUA_TNIL) kind = LH_CONTAINED_ERROR;
        lua_pop(L, 2);
    }
    if (rt->host.config.on_error && (!loop->raises || kind == LH_CONTAINED_ERROR)) {
        lh_error error = describe(L, &loop->schedule.profile, kind);
        if (!rt->closed) rt->host.config.on_error(rt->host.config.user, &error);
        lua_pop(L, 2);
        return;
    }
    lua_pushcfunction(L, enqueue_failure);
    lua_insert(L, -3);
    lua_pushinteger(L, kind);
    lua_pushlightuserdata(L, rt);
    if (lua_pcall(L, 4, 0, 0) != LUA_OK) {
        lua_pop(L, 1);
        loop->out_of_memory = true;
    }
    call_attention(rt);
}

static int take(Runtime *rt, lua_State *L, Loop *loop) {
    if (!loop->failure_count) {
        loop->out_of_memory = false;
        shelf_push(rt, L, SHELF_NO_MEMORY);
        lua_pushnil(L);
        return LH_UNCAUGHT_ERROR;
    }
    loop->failure_count--;
    values_take(rt, L, &loop->failures, 3);
    int kind = (int)lua_tointeger(L, -1);
    lua_pop(L, 1);
    return kind;
}

lh_error_kind failure_take(Runtime *rt, lua_State *L, Loop *loop) {
    return take(rt, L, loop) & ~ALWAYS_FATAL;
}

void failure_publish(Runtime *rt, lua_State *L) {
    int kind = take(rt, L, &rt->base);
    rt->host.last_error = describe(L, &rt->base.schedule.profile, kind);
    shelf_set(rt, L, SHELF_ERROR_TRACEBACK);
    shelf_set(rt, L, SHELF_ERROR_MESSAGE);
}
