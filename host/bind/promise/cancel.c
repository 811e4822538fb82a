#include "bind/promise/cancel.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/reactions.h"
#include "bind/work/handlers.h"
#include "bind/work/uncaught.h"

static void run_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    if (current_loop(rt)->ran_out) return;
    lua_getiuservalue(L, index, SLOT_ROLE);
    if (!call_guarded(rt, L, 0, 0)) report_uncaught(rt, L);
}

void scope_keep_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_enlist(rt, L, index, promise);
    if (promise->member)
        task_own_first(rt, promise->member);
    else
        run_finally(rt, L, index, promise); // cancelled already
}

static void cancel_member(Runtime *rt, lua_State *L, TaskRef member) {
    task_push(rt, L, member);
    int index = lua_gettop(L);
    Promise *promise = lua_touserdata(L, index);
    promise->member = 0;
    member_drop(rt, member);
    if (promise->role == ROLE_FINALLY) run_finally(rt, L, index, promise);
    async_cancel(rt, L, index, promise);
    lua_pop(L, 1);
}

static void move_children_last(Runtime *rt, const Scope *scope) {
    for (TaskRef ref = scope->first, last = scope->last, next; ref; ref = next) {
        next = ref == last ? 0 : task_extra(&rt->tasks, ref)->next;
        if (task_of(rt, ref)->kind == TASK_SCOPE) task_own_last(rt, ref);
    }
}

// As a stack unwinds, the inner scopes go first, and then the newest work: an async function is
// closed before the one that called it. The `finally` handlers were put at the front, so they come
// last, the oldest first. Clean-up may clear any task, so the list is read anew each time.
static void cancel_work(Runtime *rt, lua_State *L, Scope *scope) {
    rt->scope = scope;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    scope->cancelled = true;
    rt->waiters_spent++;
    scope_push(rt, L, scope);
    listeners_cancel(L, lua_gettop(L));
    move_children_last(rt, scope);
    while (scope->last) {
        TaskRef ref = scope->last;
        switch ((TaskKind)task_of(rt, ref)->kind) {
        case TASK_MEMBER: cancel_member(rt, L, ref); break;
        case TASK_HOLD: hold_cancel(rt, L, ref); break;
        case TASK_SCOPE: {
            Scope *child = anchored_scope(rt, ref);
            child->refs++;
            cancel_work(rt, L, child);
            rt->scope = scope;
            task_disown(rt, ref);
            scope_unref(rt, child);
            break;
        }
        default: task_drop(rt, ref); break;
        }
    }
    lua_pop(L, 1);
}

static int cancel_protected(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    cancel_work(rt, L, rt->scope);
    if (rt->watches_signals) handlers_update_signals(rt, L);
    return 0;
}

bool scope_cancel(Runtime *rt, lua_State *L, Scope *scope) {
    Scope *outer = rt->scope;
    Activation activation = {.from = L, .cleaning = true};
    activation_enter(rt, &activation);
    lua_pushcfunction(L, cancel_protected);
    lua_pushlightuserdata(L, rt);
    rt->scope = scope;
    bool succeeded = call_guarded(rt, L, 1, 0);
    for (Scope *inner; (inner = rt->scope) != scope; scope_unref(rt, inner)) // after an error
        rt->scope = inner->parent;
    rt->scope = outer;
    activation_leave(rt, &activation);
    return succeeded;
}
