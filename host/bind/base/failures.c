// Gives the host the errors that no script has taken: see failures.h.
#include "bind/base/failures.h"

#include "bind/base/errors.h"

#include <string.h>

// Pops a failure, and leaves the two strings that the result points to.
static lh_error describe(Runtime *rt, lua_State *L, const Profile *profile, int kind) {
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
    if (rt->observer) observer_tell(rt, (Note){.kind = NOTE_REPORTED, .error = &error});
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
    scope_push(rt, L, rt->scope->shown_as ? rt->scope->shown_as : &rt->base.root);
    lua_replace(L, 4);
    values_reserve(rt, L, &loop->failures, 4);
    values_add(L, &loop->failures, 4);
    loop->failure_count++;
    return 0;
}

void report_directly(Runtime *rt, lua_State *L, int kind) {
    Loop *loop = failing_loop(rt);
    if (rt->closed || rt->watchdog.abort) { // an abort is reported once, when it has unwound
        lua_pop(L, 2);
        return;
    }
    if (kind <= LH_UNHANDLED_REJECTION && is_nonfatal(rt, L, -2)) kind = LH_CONTAINED_ERROR;
    rt->host.failures += kind != LH_CONTAINED_ERROR;
    if (rt->host.config.on_error && (!loop->raises || kind == LH_CONTAINED_ERROR)) {
        lh_error error = describe(rt, L, &loop->schedule.profile, kind);
        error.scope = rt->scope->shown_as;
        bool is_taken = !rt->closed && loop->takes_error && loop->takes_error(loop, &error);
        if (!rt->closed && !is_taken) rt->host.config.on_error(rt->host.config.user, &error);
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

// Pushes the failure and its scope.
static int take(Runtime *rt, lua_State *L, Loop *loop) {
    if (!loop->failure_count) {
        loop->out_of_memory = false;
        shelf_push(rt, L, SHELF_NO_MEMORY);
        lua_pushnil(L);
        lua_pushnil(L);
        return LH_UNCAUGHT_ERROR;
    }
    loop->failure_count--;
    values_take(rt, L, &loop->failures, 4);
    int kind = (int)lua_tointeger(L, -2);
    lua_remove(L, -2);
    return kind;
}

lh_error_kind failure_take(Runtime *rt, lua_State *L, Loop *loop) {
    int kind = take(rt, L, loop);
    lua_pop(L, 1);
    return kind & ~ALWAYS_FATAL;
}

void failure_publish(Runtime *rt, lua_State *L) {
    int kind = take(rt, L, &rt->base);
    Scope *scope = lua_touserdata(L, -1);
    shelf_set(rt, L, SHELF_ERROR_SCOPE);
    rt->host.last_error = describe(rt, L, &rt->base.schedule.profile, kind);
    rt->host.last_error.scope = scope;
    shelf_set(rt, L, SHELF_ERROR_TRACEBACK);
    shelf_set(rt, L, SHELF_ERROR_MESSAGE);
}
