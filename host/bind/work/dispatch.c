// Delivers an event to each listener, or to the backlog of a listener whose scope is paused.
#include "bind/work/dispatch.h"

// Makes the listener on top a task of its own scope, with the `count` values from `first`.
// With `is_late` the task joins the listener's backlog; otherwise it is the next to run.
static void queue_listener(Runtime *rt, lua_State *L, int first, int count, bool is_late) {
    luaL_checkstack(L, count + LUA_MINSTACK, "too many arguments");
    int index = lua_gettop(L);
    Listener *listener = lua_touserdata(L, index);
    lua_pushvalue(L, index);
    lua_pushboolean(L, is_late);
    for (int i = 0; i < count; i++) lua_pushvalue(L, first + i);
    pack_values(L, count + 2);
    lua_getiuservalue(L, index, LISTENER_SCOPE);
    Scope *scope = scope_ref_for_task(rt, L);
    TaskRef ref = task_new(rt, L, scope, TASK_POLL, ACTION_LISTEN, 1, listener->origin);
    if (ref) task_of(rt, ref)->packed = true;
    listener->backlog += is_late;
    if (is_late)
        task_schedule(rt, ref, 0);
    else
        task_schedule_first(rt, ref);
    scope_unref(rt, scope);
}

// Calls the listener on top, or queues the call. It is queued in any case while the listener is
// paused or has earlier events waiting, so that it gets them in order.
static void tell(Runtime *rt, lua_State *L, int first, int count, bool as_task) {
    const Listener *listener = lua_touserdata(L, -1);
    bool is_paused = scope_paused_by(listener->scope) != NULL;
    if (is_paused && listener->drops_while_paused) return;
    if (is_paused || listener->backlog || as_task)
        queue_listener(rt, L, first, count, is_paused || listener->backlog);
    else
        listener_call(rt, L, lua_gettop(L), first, count, true);
}

void target_dispatch(Runtime *rt, lua_State *L, int target, int type, int first, bool as_tasks) {
    int top = lua_gettop(L), list = top + 1, count = top - first + 1;
    lua_Integer length = target_push_listeners(L, target, type), removed = 0;
    uint64_t newest = rt->listeners_made;
    for (lua_Integer i = 1; i <= length && !rt->closed && !rt->watchdog.abort; i++) {
        lua_rawgeti(L, list, as_tasks ? length + 1 - i : i);
        const Listener *listener = lua_touserdata(L, -1);
        if (!listener_is_live(listener) || listener->serial > newest)
            removed++;
        else
            tell(rt, L, first, count, as_tasks);
        lua_settop(L, list);
    }
    target_tidy(L, target, type, removed, length);
}

void run_listener(Runtime *rt, lua_State *L, int first) {
    Listener *listener = lua_touserdata(L, first);
    listener->backlog -= (uint32_t)lua_toboolean(L, first + 1);
    if (listener_is_live(listener))
        listener_call(rt, L, first, first + 2, lua_gettop(L) - first - 1, true);
}
