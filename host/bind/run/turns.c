// Takes the turn of each kind of entry in the agenda: see turns.h.
#include "bind/run/turns.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/group.h"
#include "bind/promise/holds.h"
#include "bind/promise/requests.h"
#include "bind/promise/stop.h"
#include "bind/promise/waiters.h"
#include "bind/promise/wants.h"

// Adds to the table on top the members that may be waiting for a request, in the scope and in those
// inside it. It runs no finalizer, which could change the lists.
static void list_waiting(Runtime *rt, lua_State *L, const Scope *scope) {
    for (TaskRef ref = scope->has_waits ? scope->lists[LIST_WORK].first : 0; ref;
         ref = task_after(rt, ref)) {
        if (task_of(rt, ref)->kind != TASK_MEMBER) continue;
        task_push_value(rt, L, ref);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    }
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref))
        list_waiting(rt, L, anchored_scope(rt, ref));
}

// After a pause or a resume, doubts what the scope's functions and handlers wait for.
static void doubt_waits(Runtime *rt, lua_State *L, Scope *scope) {
    int list = lua_gettop(L) + 1, index = list + 1;
    lua_newtable(L);
    scope->has_changed_pause = false;
    list_waiting(rt, L, scope);
    for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++, lua_settop(L, list)) {
        Promise *member = lua_touserdata(L, index);
        Promise *awaited = async_push_awaited(rt, L, member);
        if (awaited && awaited->asks) promise_doubt(rt, L, index + 1, awaited);
        if (member->asks) promise_doubt_sources(rt, L, index, member);
    }
    lua_settop(L, list - 1);
}

// runtime, scope, turn
static int take_turn_of_scope(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = lua_touserdata(L, 2);
    if (scope->has_changed_pause) doubt_waits(rt, L, scope);
    group_run_turn(rt, L, scope, (Turn)lua_tointeger(L, 3));
    return 0;
}

// Takes a scope off the agenda, and gives it its turn.
static void run_scope_turn(Runtime *rt, lua_State *L, Scope *scope) {
    lua_pushcfunction(L, take_turn_of_scope);
    lua_pushlightuserdata(L, rt);
    lua_pushlightuserdata(L, scope);
    lua_pushinteger(L, entry_turn(&scope->entry));
    agenda_remove(rt, &scope->entry);
    bool succeeded = call_guarded(rt, L, 3, 0);
    scope_unref_idle(rt, scope); // the entry's reference
    if (!succeeded) raise_failure(L, false);
}

// Runs the agenda's first entry.
static void take_turn(Runtime *rt, lua_State *L, Place *entry) {
    if (entry->slot) agenda_push_value(rt, L, entry);
    switch ((EntryKind)entry->kind) {
    case ENTRY_SCOPE: run_scope_turn(rt, L, PLACE_OWNER(entry, Scope, entry)); break;
    case ENTRY_SOURCE: source_run_turn(rt, L); break;
    case ENTRY_OFFER: hold_run_turn(rt, L, PLACE_OWNER(entry, Native, offer)); break;
    case ENTRY_CALL:
        agenda_remove(rt, entry);
        lua_getiuservalue(L, -1, 1);
        lua_call(L, unpack_values(L) - 1, 0);
        break;
    }
}

void run_agenda(Runtime *rt, lua_State *L) {
    Loop *loop = current_loop(rt);
    if (UNLIKELY(rt->stop_queue)) stops_go_on(rt, L);
    if (rt->doubt_count) wants_update(rt, L);
    // Either may have queued a job, which comes first.
    if (!has_microjobs(loop) && loop->agenda.first && !rt->closed)
        take_turn(rt, L, loop->agenda.first);
    if (agenda_has_work(rt, loop)) agenda_wake(rt, loop);
}
