// Calls the host's callbacks, so that none is released while it runs: see callbacks.h.
#include "bind/work/callbacks.h"

#include "bind/base/traceback.h"
#include "bind/work/starter.h"
#include "bind/work/uncaught.h"

// So that a flood of posts cannot hold up a step that has a budget.
#define LETTERS_PER_POLL 1024

// values, the host's callback
static int call_host(lua_State *L) {
    const lh_callback *callback = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (callback->run) callback->run(L, callback->data);
    return 0;
}

void hold_keep_starter(Runtime *rt, lua_State *L, lh_id hold) {
    int top = lua_gettop(L);
    shelf_push(rt, L, SHELF_HOLD_STARTERS);
    lua_pushcfunction(L, call_host);
    starter_push_bound(rt, L, top + 2);
    Native *native = hold_find(rt, hold); // a finalizer may have ended it
    if (native) {
        lua_rawsetp(L, top + 1, native);
        native->has_starter = true;
    }
    lua_settop(L, top);
}

// Pushes call_host, bound to the starter of the hold that the task was queued for if that has one.
static void push_caller(Runtime *rt, lua_State *L, const Native *native) {
    const Native *hold = UNLIKELY(rt->has_deferred) ? native_find_owner(rt, native) : NULL;
    if (hold && hold->has_starter) {
        lua_rawgetp(rt->shelf, SHELF_HOLD_STARTERS, hold);
        lua_xmove(rt->shelf, L, 1);
    } else {
        lua_pushcfunction(L, call_host);
    }
}

void native_run_other(Runtime *rt, lua_State *L, Native *native, HostFunction *run, int count) {
    int handler = lua_gettop(L) - count + 1;
    lua_pushcfunction(L, traceback_handler);
    push_caller(rt, L, native);
    if (count) lua_rotate(L, handler, 2);
    lh_callback callback = {run, NULL, native->callback.data};
    lua_pushlightuserdata(L, &callback);
    host_call_begin(&rt->host);
    bool was_running = native->is_running;
    native->is_running = true;
    bool succeeded = call_under(rt, L, count + 1, 0, handler);
    native->is_running = was_running;
    if (native->is_spent) native_free(&rt->natives, native);
    host_call_end(rt);
    if (!succeeded) report_uncaught(rt, L);
    lua_settop(L, handler - 1);
}

void natives_collect_mail(Runtime *rt, lua_State *L) {
    mailbox_collect(&rt->host.mailbox);
    for (int i = 0; i < LETTERS_PER_POLL && rt->host.mailbox.collected; i++) {
        task_reserve(rt, L, &rt->base.root); // so that a letter that is taken cannot be lost
        if (rt->closed) return;
        lua_pushlightuserdata(
            L, native_adopt(&rt->natives, (Native *)mailbox_take(&rt->host.mailbox)));
        task_schedule(rt, task_new(rt, L, &rt->base.root, TASK_POLL, ACTION_NATIVE, 1, 0), 0);
    }
}
