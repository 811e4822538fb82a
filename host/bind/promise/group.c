// Starts groups, and decides when each is stopped: see group.h.
#include "bind/promise/group.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/combinators.h"
#include "bind/promise/stop.h"
#include "bind/work/gather.h"

// Pushes a group's promise, and then its scope. The scope's line is `line` of the source at
// `source`.
static Scope *open_group(Runtime *rt, lua_State *L, int source, int line) {
    int index = lua_gettop(L) + 1, scope_index = index + 1;
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_SECOND);
    promise->age = ++rt->coroutines.calls;
    Scope *scope = scope_new(rt, L);
    scope->group = scope;
    scope->gathers = true;
    scope->line = line;
    lua_pushvalue(L, source);
    lua_setiuservalue(L, scope_index, SCOPE_SOURCE);
    lua_pushvalue(L, index);
    lua_setiuservalue(L, scope_index, SCOPE_PROMISE);
    lua_pushvalue(L, scope_index);
    lua_setiuservalue(L, index, SLOT_SECOND);
    promise->role = ROLE_GROUP;
    if (promise->scoped) promise_enlist(rt, L, index, promise);
    // In a cancelled scope its promise is cancelled at once, and so cannot take a failure.
    if (promise_is_cancelled(promise)) scope->gathers = false;
    return scope;
}

// Pops a C function and its `count` arguments, and calls it in the group whose promise is at
// `index` and whose scope is above that.
static void call_in_group(Runtime *rt, lua_State *L, int index, int count) {
    lua_pushvalue(L, index + 1);
    Scope *scope = scope_ref(rt, L);
    bool succeeded = scope_call(rt, L, scope, count, 0);
    if (!succeeded) { // the caller gets the error, and so no promise
        scope->gathers = false;
        ((Promise *)lua_touserdata(L, index))->seen = true;
        stop_begin(rt, L, scope, (Note){.change = "end"});
    }
    scope_unref(rt, scope);
    if (!succeeded) raise_failure(L, false);
}

// runtime, function, arguments. It runs in the group.
static int start_body(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    async_call(rt, L, 2, lua_gettop(L) - 2, CALL_IN_GROUP);
    scope_push(rt, L, rt->scope);
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, SCOPE_RESULT);
    return 0;
}

// As group_start, for the `count` values from `first`, and with the line as for open_group.
static void start(Runtime *rt, lua_State *L, int function, int first, int count, int source,
                  int line) {
    luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments");
    int index = lua_gettop(L) + 1;
    open_group(rt, L, source, line);
    lua_pushcfunction(L, start_body);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, function);
    for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
    call_in_group(rt, L, index, count + 2);
    // As a waiter of its function, the group also passes on whether that is wanted.
    if (lua_getiuservalue(L, index + 1, SCOPE_RESULT) != LUA_TNIL)
        promise_subscribe(rt, L, index + 2, lua_touserdata(L, index + 2), index);
    lua_settop(L, index);
}

void group_start(Runtime *rt, lua_State *L, int function, int count) {
    int source = lua_gettop(L) + 1, line = traceback_push_source(L);
    start(rt, L, function, source - count, count, source, line);
}

// runtime, the functions, their count, the promise of Promise.first, its source. It runs in that
// promise's group.
static int start_rivals(lua_State *L) {
    enum { LIST = 2, LENGTH, FIRST, SOURCE, FUNCTION, RIVAL };
    Runtime *rt = lua_touserdata(L, 1);
    for (int place = 1; place <= lua_tointeger(L, LENGTH); place++, lua_settop(L, SOURCE)) {
        lua_rawgeti(L, LIST, place);
        start(rt, L, FUNCTION, 0, 0, SOURCE, rt->scope->line);
        lua_pushvalue(L, FIRST);
        element_new(rt, L, place, origin_here(rt, L));
        promise_subscribe_top(rt, L, RIVAL, lua_touserdata(L, RIVAL));
    }
    return 0;
}

void group_start_first(Runtime *rt, lua_State *L, int list, int length) {
    int source = lua_gettop(L) + 1, index = source + 1;
    open_group(rt, L, source, traceback_push_source(L));
    lua_pushcfunction(L, start_rivals);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, list);
    lua_pushinteger(L, length);
    lua_pushvalue(L, index);
    lua_pushvalue(L, source);
    call_in_group(rt, L, index, 5);
    lua_settop(L, index);
}

// runtime, the promise that has settled, whether it is a rival's. It runs in the group.
static int note_outcome(lua_State *L) {
    enum { SOURCE = 2, IS_RIVAL };
    Runtime *rt = lua_touserdata(L, 1);
    Promise *source = lua_touserdata(L, SOURCE);
    Scope *scope = rt->scope;
    if (source->state == REJECTED && !source->seen && scope->gathers) {
        promise_take_failure(L, SOURCE, source);
        // Stopping the group has cancelled its function.
        if (!scope->cancelled || !is_given_up(L, -2)) scope_gather_failure(rt, L, scope);
    } else if (source->state == FULFILLED && lua_toboolean(L, IS_RIVAL) && !scope->has_outcome) {
        scope_push(rt, L, scope);
        lua_pushvalue(L, SOURCE);
        lua_setiuservalue(L, -2, SCOPE_RESULT);
        scope->has_outcome = true;
        scope->stop_turn = TURN_WON;
        scope_request_turn(rt, scope, TURN_WON);
    }
    return 0;
}

void group_react(Runtime *rt, lua_State *L, int index, bool is_rival) {
    lua_pushcfunction(L, note_outcome);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, index + 1);
    lua_pushboolean(L, is_rival);
    lua_getiuservalue(L, index, SLOT_SECOND);
    scope_run(rt, L, 3, 0); // if the group has no work when that returns, it is reviewed
}

// runtime, failure. It runs in the group.
static int stop_for_time_out(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = rt->scope;
    lua_pushvalue(L, 2);
    lua_pushvalue(L, 3);
    pack_values(L, 2);
    scope_push(rt, L, scope);
    if (lua_getiuservalue(L, -1, SCOPE_REASON) == LUA_TNIL) {
        lua_pushvalue(L, -3);
        lua_setiuservalue(L, -3, SCOPE_REASON);
    }
    lua_settop(L, 3);
    scope->has_outcome = true;
    stop_begin(rt, L, scope, (Note){.L = L, .change = "timeout"});
    return 0;
}

void group_time_out(Runtime *rt, lua_State *L, int index) {
    lua_pushcfunction(L, stop_for_time_out);
    lua_pushlightuserdata(L, rt);
    lua_rotate(L, -4, 2);
    lua_getiuservalue(L, index, SLOT_SECOND);
    scope_run(rt, L, 3, 0);
}

// Whether nothing that a group waits for is left in the scope.
static bool is_quiet(const Runtime *rt, const Scope *scope) {
    if (scope->refs > scope->idle_refs) return false;
    // A group inside it that has yet to end has its promise among these references.
    // Scopes tend to go quiet from one end or the other, so both are searched.
    TaskRef older = scope->lists[LIST_CHILDREN].first, newer = scope->lists[LIST_CHILDREN].last;
    for (; older; newer = task_extra(&rt->tasks, newer)->prev) {
        if (!is_quiet(rt, anchored_scope(rt, newer))) return false;
        if (older == newer) break;
        if (!is_quiet(rt, anchored_scope(rt, older))) return false;
        if ((older = task_after(rt, older)) == newer) break;
    }
    return true;
}

// Pushes the error for which the group on top is stopped, and its traceback.
static void push_cause(lua_State *L) {
    if (lua_getiuservalue(L, -1, SCOPE_REASON) == LUA_TNIL &&
        lua_getiuservalue(L, -2, SCOPE_FAILURES) == LUA_TTABLE)
        lua_rawgeti(L, -1, 1);
    if (lua_type(L, -1) != LUA_TUSERDATA) { // an exit has taken it
        lua_pushnil(L);
        return;
    }
    lua_getiuservalue(L, -1, FAILURE_VALUE);
    lua_getiuservalue(L, -2, FAILURE_TRACEBACK);
}

void group_run_turn(Runtime *rt, lua_State *L, Scope *scope, Turn turn) {
    if (scope->group != scope || scope->cancelled) return;
    int top = lua_gettop(L);
    scope_push(rt, L, scope);
    if (scope->has_outcome && turn != scope->stop_turn) {
        scope_request_turn(rt, scope, (Turn)scope->stop_turn);
    } else if (turn == TURN_FAILED) {
        push_cause(L);
        stop_begin(rt, L, scope, (Note){.L = L, .change = "failure"});
    } else if (turn == TURN_WON) {
        stop_begin(rt, L, scope, (Note){.change = "first"});
    } else if (lua_getiuservalue(L, -1, SCOPE_RESULT) != LUA_TNIL) {
        // What it does not wait for, such as an open stream, is stopped as it ends.
        const Promise *result = lua_touserdata(L, -1);
        if (result->state == FULFILLED && is_quiet(rt, scope))
            stop_begin(rt, L, scope, (Note){.change = "end"});
        else if (result->asks && scope->parent->group) // which does not wait for a mere request
            scope_request_turn(rt, scope->parent->group, TURN_REVIEW);
    }
    lua_settop(L, top);
}
