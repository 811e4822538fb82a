#include "bind/promise/doom.h"

#include "bind/base/links.h"
#include "bind/promise/async.h"
#include "bind/promise/wants.h"

static bool goes_with_cancel(Runtime *rt, const Promise *promise) {
    if (promise->member) return task_scope(rt, promise->member)->cancelled;
    return promise_is_cancelled(promise) ||
           (current_loop(rt)->is_shutting_down && promise->role != ROLE_ASYNC);
}

// Pops a promise. If it is cancelled, it is doomed, and joins the list at `found`.
static void doom(Runtime *rt, lua_State *L, int found, bool again) {
    Promise *promise = lua_touserdata(L, -1);
    if (promise->state != PENDING || (promise->doomed && !again) ||
        !goes_with_cancel(rt, promise)) {
        lua_pop(L, 1);
        return;
    }
    lua_rawseti(L, found, (lua_Integer)lua_rawlen(L, found) + 1);
    promise->doomed = true;
}

// Whether the member at `ref` has yet to adopt a promise, or awaits one that has yet to. That takes
// a microtask, and until then nothing shows what it will wait for.
static bool is_about_to_follow(Runtime *rt, lua_State *L, TaskRef ref) {
    Promise *promise = member_promise(rt, ref);
    if (!promise) return false;
    if (promise->role == ROLE_NONE) return promise->number != 0; // a function that has returned
    if (!current_loop(rt)->schedule.profile.await_wraps) return false;
    const Promise *wrapper = async_push_awaited(rt, L, promise);
    lua_pop(L, 1);
    return wrapper && wrapper->state == PENDING && wrapper->role == ROLE_NONE;
}

// Dooms the functions that have a defer open, and says whether the scope has any clean-up to wait
// for.
static bool doom_deferring(Runtime *rt, lua_State *L, Scope *scope, int found) {
    bool waits = false;
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        Scope *child = anchored_scope(rt, ref);
        waits |= child->is_shield || doom_deferring(rt, L, child, found);
    }
    for (ScopeList list = LIST_WORK; list <= LIST_POSTPONED; list++) {
        for (TaskRef ref = scope->lists[list].first; ref; ref = task_after(rt, ref)) {
            const Promise *promise = member_promise(rt, ref);
            if (!promise || !(promise->has_defers || promise->doomed)) continue;
            waits = true;
            task_push_value(rt, L, ref);
            doom(rt, L, found, true);
        }
    }
    for (TaskRef ref = scope->lists[LIST_WORK].first; waits && ref; ref = task_after(rt, ref)) {
        if (!is_about_to_follow(rt, L, ref)) continue;
        task_push_value(rt, L, ref);
        doom(rt, L, found, false);
    }
    if (waits && scope->group == scope) {
        scope_push(rt, L, scope);
        lua_getiuservalue(L, -1, SCOPE_PROMISE);
        doom(rt, L, found, true);
        lua_pop(L, 1);
    }
    return waits;
}

// Pops a promise that waits for the doomed one at `callee`.
static void doom_caller(Runtime *rt, lua_State *L, int found, int callee) {
    const Promise *caller = lua_touserdata(L, -1);
    if (caller->state == PENDING && goes_with_cancel(rt, caller))
        links_add(rt, L, SHELF_WAITS, lua_gettop(L), callee);
    else if (caller->state == PENDING)
        wants_note(rt, L, promise_scope(rt, caller), callee);
    doom(rt, L, found, false);
}

void doom_callers(Runtime *rt, lua_State *L, Scope *scope) {
    int found = lua_gettop(L) + 1, index = found + 1;
    lua_newtable(L);
    doom_deferring(rt, L, scope, found);
    for (lua_Integer i = 1; lua_rawgeti(L, found, i) != LUA_TNIL; i++, lua_settop(L, found)) {
        const Promise *promise = lua_touserdata(L, index);
        for (lua_Integer at = 0; (at = promise_next_waiter(L, index, promise, at));)
            doom_caller(rt, L, found, index);
        if (promise->role != ROLE_ELEMENT || promise->state != PENDING) continue;
        lua_getiuservalue(L, index, SLOT_ROLE);
        doom_caller(rt, L, found, index);
    }
    lua_settop(L, found - 1);
}
