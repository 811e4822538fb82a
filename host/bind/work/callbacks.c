#include "bind/work/callbacks.h"

#include "bind/base/traceback.h"
#include "bind/work/uncaught.h"

// So that a flood of posts cannot hold up a step that has a budget.
#define LETTERS_PER_POLL 1024

static int call_native(lua_State *L) {
    const Native *native = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (native->callback.run) native->callback.run(L, native->callback.data);
    return 0;
}

void native_run(Runtime *rt, lua_State *L, Native *native, int count, bool once) {
    int handler = lua_gettop(L) - count + 1;
    lua_pushcfunction(L, traceback_handler);
    lua_pushcfunction(L, call_native);
    if (count) lua_rotate(L, handler, 2);
    lua_pushlightuserdata(L, native);
    host_call_begin(&rt->host);
    native->is_running = true;
    bool succeeded = call_under(rt, L, count + 1, 0, handler);
    native->is_running = false;
    if (once) native_free(&rt->natives, native);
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
