// What each role does when its promise is cancelled: see withdraw.h.
#include "bind/promise/withdraw.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/defers.h"
#include "bind/promise/event_wait.h"
#include "bind/promise/rejections.h"
#include "bind/promise/requests.h"
#include "bind/promise/stop_outcome.h"
#include "bind/promise/stop_queue.h"
#include "bind/promise/waiters.h"
#include "bind/work/uncaught.h"

// Calls the functions of onCancel, the newest first. The result is that of promise_take_back.
static bool run_cancel_handlers(Runtime *rt, lua_State *L, int index, Promise *promise) {
    int list = lua_gettop(L) + 1;
    promise->role = ROLE_NONE;
    promise->locked = true;
    lua_getiuservalue(L, index, SLOT_ROLE);
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, list); i > 0; i--) {
        bool has_failed = lua_gettop(L) > list;
        lua_rawgeti(L, list, i);
        if (!call_guarded(rt, L, 0, 0) && has_failed) traceback_add_failure(L);
    }
    lua_remove(L, list);
    return lua_gettop(L) >= list;
}

bool promise_take_back(Runtime *rt, lua_State *L, int index, Promise *promise) {
    switch ((Role)promise->role) {
    case ROLE_CANCELLABLE: return run_cancel_handlers(rt, L, index, promise);
    case ROLE_EVENT: event_wait_withdraw(L, index, promise); return false;
    case ROLE_REQUEST:
    case ROLE_SEND: request_withdraw(rt, L, index, promise); return false;
    case ROLE_FINALLY:
        promise->role = ROLE_NONE;
        if (current_loop(rt)->ran_out) return false;
        lua_getiuservalue(L, index, SLOT_ROLE);
        return !call_guarded(rt, L, 0, 0);
    default: return false;
    }
}

// A grace time has ended the clean-up that this promise watched, so the function behind it goes on.
static void cut_cleanup(Runtime *rt, lua_State *L, int index) {
    lua_getiuservalue(L, index, SLOT_ROLE);
    Promise *owner = lua_touserdata(L, -1);
    if (owner && function_state(owner)->wait == WAIT_FOR_CLEANUP) {
        function_state(owner)->wait = WAIT_ORDINARY;
        if (owner->is_stopped && owner->member) stop_queue_add(rt, owner->member);
    }
    lua_getiuservalue(L, index, SLOT_SECOND);
    lua_pushfstring(L, "the clean-up at %s", defer_push_place(L, lua_gettop(L)));
    stop_note_cut(rt, L);
}

// The promise of a hold that has ended. After a time-out it rejects with the error that it has
// kept, and in a stop that error is the stop's.
static void end_host_promise(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    if (lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TNIL) return;
    unpack_values(L);
    if (rt->scope->cancelled) {
        report_if_failure(rt, L);
    } else {
        promise->is_stopped = false;
        promise_reject(rt, L, index, promise);
    }
}

void promise_withdraw(Runtime *rt, lua_State *L, int index, Promise *promise) {
    int top = lua_gettop(L);
    if (promise->state != PENDING) { // a rejection that had yet to be judged
        rejection_orphan(rt, L, index, promise, rt->scope);
    } else if (promise->role == ROLE_REPLAY) {
        lua_getiuservalue(L, index, SLOT_ROLE);
        rejection_orphan(rt, L, top + 1, lua_touserdata(L, -1), rt->scope);
    } else if (promise->role == ROLE_CLEANUP) {
        cut_cleanup(rt, L, index);
    } else if (promise->role == ROLE_HOST) {
        end_host_promise(rt, L, index, promise);
    } else if (promise->role == ROLE_ASYNC) {
        promise->role = ROLE_NONE;
    } else if (promise_take_back(rt, L, index, promise)) {
        report_uncaught(rt, L);
    }
    lua_settop(L, top);
    promise_cancel(rt, L, index, promise);
}

void microjob_abandon(Runtime *rt, lua_State *L, Action action, int first, Scope *scope) {
    int index = lua_gettop(L) + 1;
    if (action == ACTION_RESUME)
        async_push_awaited(rt, L, lua_touserdata(L, first));
    else if (action == ACTION_REACT || action == ACTION_ADOPT)
        lua_pushvalue(L, first + 1);
    else
        return;
    Promise *source = to_promise(rt, L, index);
    if (source && action != ACTION_ADOPT) {
        rejection_orphan(rt, L, index, source, scope);
    } else if (source && source->asks && source->state == PENDING) {
        source->handled =
            true; // or the request would be wanted, as one that nothing has waited for
        promise_doubt(rt, L, index, source);
    }
    lua_settop(L, index - 1);
}
