// What happens between a hand-over and the end of its checkpoint: see arrival.h.
#include "bind/promise/arrival.h"

#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/holds.h"
#include "bind/promise/requests.h"
#include "bind/promise/waiters.h"
#include "bind/promise/wants.h"
#include "bind/work/agenda.h"

#include <string.h>

void arrival_serve_if_next(Runtime *rt, lua_State *L, Progress *progress, Promise *request) {
    if (has_microjobs(progress->loop) || rt->stop_queue || !may_run_microtask(rt, progress)) return;
    if (request->role == ROLE_REQUEST) progress->fuel -= request_serve_if_next(rt, L, 1, request);
    if (request->role == ROLE_HOST) progress->fuel -= hold_serve_if_next(rt, L, request);
}

// Whether a function's values plainly have somewhere to go: nothing waits for it yet, or its one
// waiter is another function.
static bool is_plainly_wanted(lua_State *L, int index, const Promise *function) {
    if (!function->handled) return true;
    if (function->arity != ARITY_ONE) return false;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    const Promise *waiter = waiter_if_live(L);
    lua_pop(L, 1);
    return waiter && waiter->role == ROLE_ASYNC;
}

void arrival_note_receiver(Runtime *rt, lua_State *L, const Activation *activation) {
    if (rt->arrival.is_permit ||
        is_plainly_wanted(activation->from, activation->promise_index, activation->promise))
        return;
    lua_Debug call;
    // The lowest call on the coroutine is the loop's own, and the function is next.
    if (!lua_getstack(L, stack_depth(L) - 2, &call) || !lua_getinfo(L, "S", &call)) return;
    memcpy(rt->arrival.receiver, call.short_src, sizeof rt->arrival.receiver);
    rt->arrival.receiver_line = call.linedefined;
}

// Whether the value at `index` is the one that was handed over last, as far as that can be told.
static bool is_arriving_value(const HandedValue *arrival, lua_State *L, int index) {
    int type = lua_type(L, index);
    return type == arrival->type && type != LUA_TNIL &&
           lua_topointer(L, index) == arrival->object &&
           to_scalar(L, index, type) == arrival->scalar;
}

// Warns once for each function.
static void warn_of_loss(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_WARNED);
    const char *text = lua_pushfstring(
        L,
        "%s:%d: this async function has returned a message that nobody waits for, as a time-out or "
        "a race leaves it running; to stop it, write group(fn):timeout(ms) or Promise.first",
        rt->arrival.receiver, rt->arrival.receiver_line);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, -3) == LUA_TNIL) {
        lua_warning(L, text, false);
        lua_copy(L, -2, -1);
        lua_rawset(L, -3);
    }
}

// Releases the value on top if it is a permit, says whether it was, and pops it.
static bool release_if_permit(Runtime *rt, lua_State *L) {
    bool is_permit = runtime_to_object(rt, L, -1, SHELF_PERMIT_META);
    lua_pop(L, 1 + (is_permit && luaL_callmeta(L, -1, "__close")));
    return is_permit;
}

// Releases the permits among the values from `first` to the top, and in the lists of `all` among
// them. Says whether there was one.
static bool release_permits(Runtime *rt, lua_State *L, int first) {
    bool has_released = false;
    for (int index = lua_gettop(L); index >= first; index--) {
        lua_pushvalue(L, index);
        has_released |= release_if_permit(rt, L);
        for (lua_Integer i = is_our_list(L, index) ? (lua_Integer)lua_rawlen(L, index) : 0; i > 0;
             i--) {
            lua_rawgeti(L, index, i);
            has_released |= release_if_permit(rt, L);
        }
    }
    return has_released;
}

bool arrival_is_refused(Runtime *rt, lua_State *L, int index, Promise *function, int first) {
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    bool is_message = !rt->arrival.is_permit && is_arriving_value(&rt->arrival, L, first);
    if (!is_message && !rt->arrival.is_permit) return false;
    // The promise of a function that has cancelled its own scope gets no value.
    if (!function->is_stopped &&
        (is_plainly_wanted(L, index, function) || promise_is_wanted(rt, L, index, function)))
        return false;
    if (is_message && rt->arrival.receiver_line > 0 && !function->is_stopped) warn_of_loss(rt, L);
    lua_settop(L, top);
    return release_permits(rt, L, first);
}

bool arrival_needs_job(Runtime *rt, const Loop *loop) {
    const Place *entry = loop->agenda.first;
    // A group passes a value on in a turn of the agenda, and the value's sender has one too.
    bool is_on_its_way = has_microjobs(loop) || (entry && entry_turn(entry) <= TURN_WON);
    if (!is_on_its_way) rt->arrival.spare_jobs = 0;
    return rt->arrival.spare_jobs && rt->arrival.spare_jobs--;
}
