// What happens when a time-out expires: see timeouts.h.
#include "bind/promise/timeouts.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/census.h"
#include "bind/promise/group.h"
#include "bind/promise/holds.h"
#include "bind/promise/stop.h"
#include "bind/promise/waiters.h"
#include "bind/promise/withdraw.h"

// Whether nothing but the time-out waits for the promise at `index`.
static bool is_unshared(lua_State *L, int index, const Promise *promise) {
    if (!promise_push_only_waiter(L, index, promise)) return false;
    lua_pop(L, 1);
    return true;
}

// Time-outs on time-outs go together: replaces the promise at `index` with the one that they time.
static Promise *find_timed(lua_State *L, int index) {
    Promise *source = lua_touserdata(L, index);
    while (source->role == ROLE_TIMEOUT && source->state == PENDING &&
           is_unshared(L, index, source)) {
        lua_getiuservalue(L, index, SLOT_ROLE);
        source = lua_touserdata(L, -1);
        lua_replace(L, index);
    }
    return source;
}

// Whether the promise stands for work that a time-out can take back, such as a read.
static bool is_operation(const Runtime *rt, const Promise *promise) {
    Role role = promise->role;
    if (role != ROLE_HOST)
        return role == ROLE_CANCELLABLE || role == ROLE_EVENT || role == ROLE_REQUEST ||
               role == ROLE_SEND;
    const Native *native = promise->hold ? hold_native(rt, promise->hold) : NULL;
    return native && native->callback.run && !native->outlasts_timeouts;
}

// Stops the host's work behind the promise at `index`, with the time-out's failure on top. Work
// that lingers takes that failure along, to reject with it when it has ended; the result says so.
static bool stop_host_work(Runtime *rt, lua_State *L, int index, Promise *promise) {
    TaskRef hold = promise->hold;
    bool lingers = hold_native(rt, hold)->lingers;
    if (!task_of(rt, hold)->has_extra && !scope_adopt(rt, &rt->base.root, hold)) raise_no_memory(L);
    if (lingers) {
        lua_pushvalue(L, -3);
        lua_setiuservalue(L, index, SLOT_ROLE);
    }
    hold_claim(rt, hold);
    stop_go_on_with(rt, L, hold);
    return lingers;
}

void run_expiry(Runtime *rt, lua_State *L, int first) {
    int source_index = first + 1, failure = first + 2;
    Promise *promise = lua_touserdata(L, first);
    if (promise->role != ROLE_TIMEOUT) return; // a shutdown has run out of memory halfway
    lua_Integer ms = (lua_Integer)task_of(rt, promise->timer)->delay;
    promise->timer = 0;
    lua_getiuservalue(L, first, SLOT_ROLE);
    Promise *source = find_timed(L, source_index);
    if (source->state != PENDING) return; // in time: the reaction is on its way

    lua_pushfstring(L, "%s did not settle within %I ms", census_push_name(rt, L, source_index), ms);
    push_error(rt, L, "ETIMEDOUT", lua_tostring(L, -1));
    lua_replace(L, failure);
    lua_getiuservalue(L, first, SLOT_SECOND);
    traceback_push_line(L, lua_tostring(L, -1), *timeout_line(promise), "timed out here");
    lua_replace(L, failure + 1);
    lua_settop(L, failure + 1);
    // The same again, as a pack below the two.
    lua_pushvalue(L, failure);
    lua_pushvalue(L, failure + 1);
    pack_values(L, 2);
    lua_insert(L, failure);

    // A group, and work that lingers, reject with the error themselves when their stop is over.
    // The time-out then only passes that on.
    rt->waiters_spent++;
    if (source->state != PENDING ||
        (source->is_stopped && (source->role == ROLE_GROUP || source->role == ROLE_HOST)))
        return;
    if (source->role == ROLE_GROUP) {
        group_time_out(rt, L, source_index);
        return;
    }
    if (!source->is_stopped && is_operation(rt, source) && is_unshared(L, source_index, source)) {
        if (source->role != ROLE_HOST) {
            // A failure of its clean-up lands on top, and so outranks the time-out.
            promise_take_back(rt, L, source_index, source);
            if (!source->is_stopped) promise_cancel(rt, L, source_index, source);
        } else if (stop_host_work(rt, L, source_index, source)) {
            return;
        }
    }
    promise->role = ROLE_NONE;
    promise_reject(rt, L, first, promise);
}
