#include "bind/native.h"

#include "bind/failure.h"
#include "bind/promise.h"
#include "bind/traceback.h"

#include <stdlib.h>

// So that a flood of posts cannot hold up a step that has a budget.
#define LETTERS_PER_POLL 1024
#ifdef SANITIZED
#define MOST_SPARE_NATIVES 0 // a sanitizer must see each one freed
#else
#define MOST_SPARE_NATIVES 4096
#endif

static void release(lh_callback *callback) {
    lh_callback old = *callback;
    *callback = (lh_callback){0};
    if (old.release) old.release(old.data);
}

Native *native_new_letter(lh_callback callback) {
    Native *native = malloc(sizeof *native); // Lua's allocator belongs to one thread
    if (native)
        *native = (Native){.callback = callback};
    else
        release(&callback);
    return native;
}

static Native *native_adopt(Runtime *rt, Native *native) {
    if (!native) return NULL;
    native->next = rt->natives;
    if (rt->natives) rt->natives->prev = native;
    return rt->natives = native;
}

Native *native_new(Runtime *rt, lh_callback callback) {
    Native *native = rt->spare_natives;
    if (!native) return native_adopt(rt, native_new_letter(callback));
    rt->spare_natives = native->next;
    rt->spare_native_count--;
    *native = (Native){.callback = callback};
    return native_adopt(rt, native);
}

void native_free(Runtime *rt, Native *native) {
    *(native->prev ? &native->prev->next : &rt->natives) = native->next;
    if (native->next) native->next->prev = native->prev;
    release(&native->callback);
    if (rt->closed || rt->spare_native_count >= MOST_SPARE_NATIVES) {
        free(native);
        return;
    }
    native->next = rt->spare_natives;
    rt->spare_natives = native;
    rt->spare_native_count++;
}

static int call_native(lua_State *L) {
    const Native *native = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (native->callback.run) native->callback.run(L, native->callback.data);
    return 0;
}

void native_run(Runtime *rt, lua_State *L, Native *native, int count, bool once) {
    int handler = lua_gettop(L) - count + 1;
    lua_pushcfunction(L, trace_handler);
    lua_pushcfunction(L, call_native);
    if (count) lua_rotate(L, handler, 2);
    lua_pushlightuserdata(L, native);
    rt->natives_running++;
    bool succeeded = call_under(rt, L, count + 1, 0, handler);
    rt->natives_running--;
    if (once) native_free(rt, native);
    if (rt->closed) runtime_close(rt);
    if (!succeeded) report_uncaught(rt, L);
    lua_settop(L, handler - 1);
}

void hold_cancel(Runtime *rt, lua_State *L, TaskRef hold) {
    Task *task = task_of(rt, hold);
    Native *native = task->data;
    task->data = NULL;
    task_push(rt, L, hold);
    Promise *promise = to_promise(rt, L, -1);
    if (promise) promise->role = ROLE_NONE;
    task_drop(rt, hold);
    native_run(rt, L, native, 0, true);
    if (promise) promise_cancel(rt, L, lua_gettop(L), promise);
    lua_pop(L, 1);
}

static Native *take_letter(Runtime *rt) {
    Letter *letter = rt->mailbox.collected;
    rt->mailbox.collected = letter->next;
    return native_adopt(rt, (Native *)letter);
}

void natives_poll(Runtime *rt, Time span) {
    rt->natives_running++; // so that the back end is not closed under itself
    rt->backend.poll(rt->backend.data, span == NEVER ? -1 : (double)span / MILLISECOND);
    rt->natives_running--;
    if (rt->closed) runtime_close(rt);
}

void natives_collect_mail(Runtime *rt, lua_State *L) {
    mailbox_collect(&rt->mailbox);
    for (int i = 0; i < LETTERS_PER_POLL && rt->mailbox.collected; i++) {
        task_reserve(rt, L, &rt->base.root); // so that a letter that is taken cannot be lost
        if (rt->closed) return;
        lua_pushlightuserdata(L, take_letter(rt));
        task_schedule(rt, task_new(rt, L, &rt->base.root, TASK_POLL, ACTION_NATIVE, 1, 0), 0);
    }
}

void natives_release_all(Runtime *rt) {
    while (mailbox_has_mail(&rt->mailbox)) {
        mailbox_collect(&rt->mailbox);
        take_letter(rt);
    }
    for (Native *native = rt->natives; native; native = native->next) release(&native->callback);
}

static void free_list(Native **list) {
    for (Native *native; (native = *list); free(native)) *list = native->next;
}

void natives_free_all(Runtime *rt) {
    free_list(&rt->natives);
    free_list(&rt->spare_natives);
}
