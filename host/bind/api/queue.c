// The C API: callbacks and timers.
#include "bind/api/protect.h"
#include "bind/promise/holds.h"
#include "bind/work/callbacks.h"

// Work that the host asks for.
typedef struct Order {
    Runtime *rt;
    lh_id owner; // 0 for the current scope
    bool is_microjob;
    RingKind queue; // of a microjob
    TaskKind kind;  // of a task
    double ms;
} Order;

// The scope that the work is for, or NULL if that takes none.
static Scope *scope_for(const Order *order) {
    Runtime *rt = order->rt;
    if (rt->closed) return NULL;
    Scope *scope = rt->scope;
    if (order->owner) {
        TaskRef owner = task_find(rt, order->owner);
        if (!owner) return NULL;
        scope = task_scope(rt, owner);
        // Work that lingers needs its tasks in order to end.
        const Native *hold = scope->cancelled ? hold_find(rt, order->owner) : NULL;
        if (hold && hold->lingers) scope = &scope->loop->root;
    }
    return scope_is_cancelled(scope) ? NULL : scope;
}

static RingKind queue_in(const Order *order, const Scope *scope) {
    return order->queue == QUEUE_TICKS ? schedule_tick_queue(&scope->loop->schedule) : order->queue;
}

// The protected part of `prepare`.
static int make_room(lua_State *L) {
    const Order *order = api_context(L);
    Runtime *rt = order->rt;
    const Scope *scope = scope_for(order);
    if (!scope) return 0;
    if (!order->is_microjob) {
        tasks_make_room(rt, L, room_for_task(scope));
        return 0;
    }
    scope_push(rt, L, scope); // keeps its loop from the collector
    values_reserve(rt, L, &scope->loop->values[queue_in(order, scope)], 1);
    return 0;
}

// Makes all the room that the work needs, so that adding it cannot raise, and returns its scope or
// NULL. There mostly is room already, which saves the protected call.
ALWAYS_INLINE Scope *prepare(Order *order, bool is_microjob) {
    Runtime *rt = order->rt;
    order->is_microjob = is_microjob;
    for (Scope *scope; (scope = scope_for(order)) && lua_checkstack(rt->main, 1);) {
        RingKind queue = queue_in(order, scope);
        if (is_microjob && scope->loop->values[queue].room) {
            Ring *ring = &scope->loop->schedule.rings[queue];
            return !ring_full(ring) || ring_grow(ring, &rt->tasks.memory) ? scope : NULL;
        }
        if (!is_microjob && rt->tasks.room >= room_for_task(scope))
            return task_reserve_quietly(rt, scope) ? scope : NULL;
        if (!api_call(rt->main, make_room, order, 0, 0)) break;
    }
    return NULL;
}

// Queues the host's callback, and returns its id. If that fails, it releases the callback.
ALWAYS_INLINE lh_id add_work(Order order, bool is_microjob, lh_callback callback) {
    Runtime *rt = order.rt;
    Scope *scope = prepare(&order, is_microjob);
    if (!scope && callback.release) callback.release(callback.data);
    Native *native = scope ? native_new(&rt->natives, callback) : NULL;
    if (!native) return 0;
    native->owner = order.owner;
    lua_pushlightuserdata(rt->main, native);
    if (is_microjob) {
        microjob_add(rt, rt->main, scope, queue_in(&order, scope), ACTION_NATIVE, 1, 0);
        return task_identify(rt, 0);
    }
    TaskRef owner = task_find(rt, order.owner);
    Origin origin = owner ? task_origin(rt, owner) : 0;
    TaskRef ref = task_new(rt, rt->main, scope, order.kind, ACTION_NATIVE, 1, origin);
    lh_id id = task_identify(rt, ref);
    if (order.kind == TASK_POLL) task_of(rt, ref)->source = order.owner;
    task_schedule(rt, ref, delay_from_ms(order.ms));
    return id;
}

static lh_id add_task(Runtime *rt, lh_id owner, TaskKind kind, double ms, lh_callback callback) {
    return add_work((Order){.rt = rt, .owner = owner, .kind = kind, .ms = ms}, false, callback);
}

// As add_work, for a queue of the public enum.
static lh_id queue_for(Runtime *rt, lh_id owner, lh_queue_kind queue, lh_callback callback) {
    if (queue == LH_TICK || queue == LH_MICROTASK) {
        RingKind ring = queue == LH_TICK ? QUEUE_TICKS : QUEUE_MICROTASKS;
        return add_work((Order){.rt = rt, .owner = owner, .queue = ring}, true, callback);
    }
    if ((unsigned)queue > LH_FRAME) owner = -1; // fails, and releases the callback
    return add_task(rt, owner, (TaskKind)(queue - LH_PENDING), 0, callback);
}

_Static_assert(LH_FRAME - LH_PENDING == TASK_FRAME, "the public queues are in the core's order");

lh_id lh_queue(lh_loop *loop, lh_queue_kind queue, lh_callback callback) {
    return queue_for(loop, 0, queue, callback);
}

lh_id lh_queue_as(lh_loop *loop, lh_id owner, lh_queue_kind queue, lh_callback callback) {
    lh_id id = queue_for(loop, owner ? owner : -1, queue, callback);
    TaskRef ref = id || loop->closed ? 0 : task_find(loop, owner);
    // A back end has no way to tell the script, whose promise would hang in silence.
    if (ref && !scope_is_cancelled(task_scope(loop, ref))) {
        task_scope(loop, ref)->loop->out_of_memory = true;
        call_attention(loop);
    }
    return id;
}

lh_id lh_set_timeout(lh_loop *loop, double ms, lh_callback callback) {
    return add_task(loop, 0, TASK_TIMEOUT, ms, callback);
}

lh_id lh_set_interval(lh_loop *loop, double ms, lh_callback callback) {
    return add_task(loop, 0, TASK_INTERVAL, ms, callback);
}

bool lh_set_ref(lh_loop *loop, lh_id id, bool keeps_alive) {
    TaskRef ref = api_find(loop, id);
    Native *hold = hold_find(loop, id);
    if (hold) {
        hold->is_unrefed = !keeps_alive;
        hold_update_ref(loop, ref);
    } else if (ref) {
        task_set_keeps_alive(loop, ref, keeps_alive);
    }
    return ref != 0;
}

bool lh_set_source(lh_loop *loop, lh_id task, lh_id source) {
    TaskRef ref = api_find(loop, task);
    if (!ref || task_of(loop, ref)->kind != TASK_POLL || source < 0) return false;
    task_of(loop, ref)->source = source;
    return true;
}

bool lh_is_pending(const lh_loop *loop, lh_id id) { return api_find(loop, id) != 0; }
