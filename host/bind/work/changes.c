// Gathers each observer's changes, and delivers them in one microtask.
#include "bind/work/changes.h"

#include <stdlib.h>

// Delivers the changes of the observer on top.
static void notify(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L);
    const Listener *observer = lua_touserdata(L, index);
    if (!listener_is_live(observer) || rt->closed) return;
    if (scope_paused_by(observer->scope)) { // a job of its own waits for the scope
        lua_getiuservalue(L, index, LISTENER_SCOPE);
        Scope *scope = scope_ref_for_microjob(rt, L, QUEUE_MICROTASKS, 1);
        lua_pushvalue(L, index);
        microjob_add(rt, L, scope, QUEUE_MICROTASKS, ACTION_NOTIFY, 1, observer->origin);
        scope_unref(rt, scope);
        return;
    }
    bool has_changes = lua_getiuservalue(L, index, LISTENER_CHANGES) != LUA_TNIL;
    clear_slot(L, index, LISTENER_CHANGES);
    if (has_changes) listener_call(rt, L, index, index + 1, 1, true);
    lua_settop(L, index);
}

static int by_age(const void *a, const void *b) {
    uint64_t first = (*(const Listener *const *)a)->serial;
    uint64_t second = (*(const Listener *const *)b)->serial;
    return (first > second) - (first < second);
}

// As in the DOM, one microtask serves all the observers that have changes, the oldest first.
void run_notification(Runtime *rt, lua_State *L, int first) {
    if (!lua_isnil(L, first)) {
        notify(rt, L);
        return;
    }
    Loop *loop = current_loop(rt);
    size_t count = loop->changed_count;
    loop->will_notify = false;
    Listener **observers = lua_newuserdatauv(L, count * sizeof(Listener *), 0);
    lua_createtable(L, 0, (int)count);
    for (size_t i = 0; i < count; i++) {
        loop->changed_count--;
        values_take(rt, L, &loop->changed, 1);
        observers[i] = lua_touserdata(L, -1);
        observers[i]->is_queued = false; // so its next change is told, even if this job fails
        lua_rawsetp(L, -2, observers[i]);
    }
    qsort(observers, count, sizeof(Listener *), by_age);
    for (size_t i = 0; i < count; i++) {
        lua_rawgetp(L, -1, observers[i]);
        notify(rt, L);
        lua_pop(L, 1);
    }
}

void change_record(Runtime *rt, lua_State *L, int index, Listener *observer) {
    Loop *loop = observer->scope->loop;
    if (!loop->will_notify) {
        lua_pushnil(L);
        microjob_add(rt, L, &loop->root, QUEUE_MICROTASKS, ACTION_NOTIFY, 1, observer->origin);
        loop->will_notify = true;
    }
    if (!observer->is_queued) values_reserve(rt, L, &loop->changed, 1);
    if (!observer->is_queued) { // unless a finalizer has just seen to it
        lua_pushvalue(L, index);
        values_add(L, &loop->changed, 1);
        loop->changed_count++;
        observer->is_queued = true;
    }
    while (lua_getiuservalue(L, index, LISTENER_CHANGES) == LUA_TNIL) {
        lua_createtable(L, 1, 0);
        if (lua_getiuservalue(L, index, LISTENER_CHANGES) == LUA_TNIL) {
            lua_pushvalue(L, -2);
            lua_setiuservalue(L, index, LISTENER_CHANGES);
        }
        lua_pop(L, 3);
    }
    lua_insert(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}
