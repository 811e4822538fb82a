#include "bind/promise/group.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/cancel.h"
#include "bind/promise/hurry.h"
#include "bind/promise/loans.h"

// Not if the scope around the group is cancelled.
static bool is_open(const Promise *promise) {
    return promise->role == ROLE_GROUP && promise->state == PENDING && !promise->doomed &&
           !promise_is_cancelled(promise);
}

void group_fail(Runtime *rt, lua_State *L, int index) {
    pack_values(L, 2);
    if (lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TNIL && is_open(lua_touserdata(L, index))) {
        lua_pushvalue(L, -2);
        lua_setiuservalue(L, index, SLOT_ROLE);
    }
    if (lua_getiuservalue(L, index, SLOT_SECOND) != LUA_TNIL) scope_cancel_at(rt, L, lua_gettop(L));
    lua_pop(L, 3);
}

// value, traceback -> whether the group takes it. The upvalue is the group's promise.
static int take_failure(lua_State *L) {
    enum { PROMISE = 3 };
    lua_pushvalue(L, lua_upvalueindex(1));
    const Promise *promise = lua_touserdata(L, PROMISE);
    Runtime *rt = promise_runtime(promise);
    if (!is_open(promise)) return 0;
    if (lua_getiuservalue(L, PROMISE, SLOT_ROLE) != LUA_TNIL) {
        // Several may fail with one error, as when they all await the same promise.
        lua_getiuservalue(L, -1, 1);
        lua_pushboolean(L, lua_rawequal(L, 1, -1));
        return 1;
    }
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    group_fail(rt, L, PROMISE);
    lua_pushboolean(L, true);
    return 1;
}

// runtime, function, arguments. It runs in the group.
static int start_body(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    async_call(rt, L, 2, lua_gettop(L) - 2, CALL_IN_GROUP);
    scope_push(rt, L, rt->scope);
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, SCOPE_BODY);
    return 0;
}

void group_start(Runtime *rt, lua_State *L, int function, int count) {
    luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments");
    int index = lua_gettop(L) + 1, scope_index = index + 1;
    Promise *promise = promise_new(rt, L, ROLE_GROUP, SLOT_SECOND);
    Scope *scope = scope_new(rt, L);
    scope->group = scope;
    lua_pushvalue(L, scope_index);
    lua_setiuservalue(L, index, SLOT_SECOND);
    lua_pushvalue(L, index);
    lua_setiuservalue(L, scope_index, SCOPE_PROMISE);
    lua_pushvalue(L, index);
    lua_pushcclosure(L, take_failure, 1);
    lua_setiuservalue(L, scope_index, SCOPE_ON_ERROR);
    if (promise->scoped) promise_enlist(rt, L, index, promise);

    scope_ref(rt, L);
    lua_pushcfunction(L, start_body);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, function);
    for (int i = count; i > 0; i--) lua_pushvalue(L, index - i);
    bool succeeded = scope_call(rt, L, scope, count + 2, 0);
    scope_unref(rt, scope);
    if (succeeded) return;
    promise_cancel(rt, L, index, promise); // the caller gets the error instead
    raise_failure(L, false);
}

static bool is_quiet(const Runtime *rt, const Scope *scope) {
    if (scope->refs > scope->idle_refs || scope->unjudged || scope->lingers) return false;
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

// The group's scope. It runs in the scope around that.
static int end_group(lua_State *L) {
    enum { SCOPE = 1, PROMISE, BODY };
    lua_getiuservalue(L, SCOPE, SCOPE_PROMISE);
    lua_getiuservalue(L, SCOPE, SCOPE_BODY);
    Promise *promise = lua_touserdata(L, PROMISE), *body = lua_touserdata(L, BODY);
    Runtime *rt = promise_runtime(promise);
    if (body) promise_catch_up(rt, L, BODY, body);
    if (!is_open(promise)) {
        // Its own cancel sees to the promise.
    } else if (lua_getiuservalue(L, PROMISE, SLOT_ROLE) != LUA_TNIL) {
        unpack_values(L);
        promise_reject(rt, L, PROMISE, promise);
    } else if (!body || body->state == PENDING) {
        promise_cancel(rt, L, PROMISE, promise);
    } else if (body->state == REJECTED) {
        promise_take_failure(L, BODY, body);
        promise_reject(rt, L, PROMISE, promise);
    } else {
        promise->role = ROLE_NONE;
        promise_resolve(rt, L, PROMISE, promise, promise_carry_values(rt, L, BODY, body, PROMISE));
    }
    clear_slot(L, PROMISE, SLOT_SECOND);
    scope_cancel_at(rt, L, SCOPE); // for what it does not wait for, such as an open stream
    return 0;
}

// runtime, scope
static int review(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = lua_touserdata(L, 2);
    if (scope->lingers) scope_continue_cancel(rt, L, scope);
    if (scope->lingers && rt->has_wants) scope_hurry(rt, L, scope);
    if (scope->group != scope || scope->has_ended || !is_quiet(rt, scope)) return 0;
    scope->has_ended = true;
    lua_pushcfunction(L, end_group);
    lua_pushvalue(L, 2);
    if (!scope_call(rt, L, scope->parent, 1, 0)) raise_failure(L, false);
    return 0;
}

void run_review(Runtime *rt, lua_State *L) {
    lua_pushcfunction(L, review);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, -3);
    lua_pushvalue(L, -1);
    Scope *scope = scope_ref(rt, L);
    scope->idle_refs++; // or the group would wait for its own review
    bool succeeded = call_guarded(rt, L, 2, 0);
    scope_unref_idle(rt, scope);
    if (!succeeded) raise_failure(L, false);
}
