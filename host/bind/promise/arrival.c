// What happens between a hand-over and the end of its checkpoint: see arrival.h.
#include "bind/promise/arrival.h"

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

static bool is_arriving_value(const HandedValue *arrival, lua_State *L, int index) {
    int type = lua_type(L, index);
    if (type != arrival->type || !lua_toboolean(L, index)) return false;
    return type == LUA_TNUMBER ? lua_tonumber(L, index) == arrival->number
                               : lua_topointer(L, index) == arrival->object;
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

bool arrival_is_refused(Runtime *rt, lua_State *L, int index, Promise *function, int value) {
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (!is_arriving_value(&rt->arrival, L, value)) return false;
    // The promise of a function that has cancelled its own scope gets no value.
    if (!function->is_stopped &&
        (is_plainly_wanted(L, index, function) || promise_is_wanted(rt, L, index, function)))
        return false;
    bool is_permit = rt->arrival.is_permit;
    if (is_permit)
        luaL_callmeta(L, value, "__close");
    else if (rt->arrival.receiver_line > 0 && !function->is_stopped)
        warn_of_loss(rt, L);
    lua_settop(L, top);
    return is_permit;
}

bool arrival_needs_job(Runtime *rt, const Loop *loop) {
    const Place *entry = loop->agenda.first;
    // A group passes a value on in a turn of the agenda, and the value's sender has one too.
    bool is_on_its_way = has_microjobs(loop) || (entry && entry_turn(entry) <= TURN_WON);
    if (!is_on_its_way) rt->arrival.spare_jobs = 0;
    return rt->arrival.spare_jobs && rt->arrival.spare_jobs--;
}
