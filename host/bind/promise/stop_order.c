// Works out what waits for what in a stop: see stop_order.h.
#include "bind/promise/stop_order.h"

#include "bind/promise/async.h"
#include "bind/promise/holds.h"
#include "bind/promise/stop_queue.h"
#include "bind/promise/waiters.h"
#include "bind/work/handlers.h"

// ---- Ages ----

// In calls since, which stays right when their numbers wrap around.
static uint32_t time_since(const Runtime *rt, uint32_t age) { return rt->coroutines.calls - age; }

static uint32_t time_since_task(const Runtime *rt, TaskRef ref) {
    const void *value = lua_touserdata(task_store(rt, ref), task_slot(ref));
    bool is_scope = task_of(rt, ref)->kind == TASK_SCOPE;
    return time_since(rt, is_scope ? ((const Scope *)value)->age : ((const Promise *)value)->age);
}

// Cuts the chain after the run that is in order at its start, and returns the rest.
static TaskRef cut_run(Runtime *rt, TaskRef first, TaskRef *last) {
    TaskRef next;
    for (*last = first; (next = task_of(rt, *last)->next); *last = next)
        if (time_since_task(rt, next) < time_since_task(rt, *last)) break;
    task_of(rt, *last)->next = 0;
    return next;
}

// A merge sort of the runs that are in order already. One scope's functions make a single run.
TaskRef stop_sort_newest_first(Runtime *rt, TaskRef *first) {
    TaskRef last = 0;
    for (int runs = *first ? 2 : 0; runs > 1;) {
        TaskRef rest = *first, *end = first;
        for (runs = 0; rest; runs++) {
            TaskRef a = rest, a_last, b = cut_run(rt, a, &a_last), b_last = 0;
            rest = b ? cut_run(rt, b, &b_last) : 0;
            while (a && b) {
                TaskRef *newer = time_since_task(rt, b) < time_since_task(rt, a) ? &b : &a;
                *end = *newer;
                end = &task_of(rt, *newer)->next;
                *newer = *end;
            }
            *end = a ? a : b;
            last = a ? a_last : b_last;
            end = &task_of(rt, last)->next;
        }
    }
    return last;
}

// ---- Blocking ----

// What blocks, and on behalf of which stop.
typedef struct Blocker {
    int index;         // of its promise
    const Scope *home; // where it is a member, or for the promise of a cancel, around its scope
    Scope *stopped;
    bool is_operation; // it blocks functions of any age,
    uint32_t age;      // else those that are older than this
} Blocker;

// Whether the waiter on top ends only after the blocker. An element gives way to its combinator.
static bool must_wait(Runtime *rt, lua_State *L, const Blocker *blocker) {
    const Promise *waiter = lua_touserdata(L, -1);
    if (waiter->role == ROLE_ELEMENT) {
        lua_getiuservalue(L, -1, SLOT_ROLE);
        lua_replace(L, -2);
        if (!(waiter = to_promise(rt, L, -1)) || waiter->locked) return false;
    }
    if (waiter->state != PENDING || (waiter->is_stopped != (waiter->member != 0))) return false;
    if (waiter->role == ROLE_ASYNC)
        return waiter->is_stopped && (blocker->is_operation ||
                                      time_since(rt, waiter->age) > time_since(rt, blocker->age));
    // A shutdown stops the root's promises too, though it cannot find those that are no members.
    bool is_shutdown =
        !blocker->stopped->depth && promise_scope(rt, waiter) == &blocker->stopped->loop->root;
    return waiter->is_stopped || promise_is_cancelled(waiter) ||
           (is_shutdown && waiter->role != ROLE_NATIVE);
}

// Counts one more blocker of the promise on top. Needs room for a task.
static void block(Runtime *rt, lua_State *L, const Blocker *blocker) {
    Promise *promise = lua_touserdata(L, -1);
    if (!promise->member) {
        lua_pushvalue(L, -1);
        promise->member = task_new_quietly(rt, L, blocker->stopped, TASK_MEMBER, ACTION_NONE);
        if (!promise->member) raise_no_memory(L);
        promise->is_stopped = true;
        stop_claim(rt, promise->member);
    } else if (promise->role != ROLE_ASYNC &&
               !scope_is_inside(blocker->home, task_scope(rt, promise->member))) {
        // Its own scope must not wait for something outside, which may be waiting for that scope.
        stop_move(rt, blocker->stopped, promise->member);
    }
    task_of(rt, promise->member)->blockers++;
}

// Blocks the waiter on top, unless the list at `list` has it already. That list is nil at first.
static void block_once(Runtime *rt, lua_State *L, const Blocker *blocker, int list) {
    const Promise *blocking = lua_touserdata(L, blocker->index);
    tasks_make_room(rt, L, 1);
    lua_newtable(L);
    // A finalizer may have ended any of them meanwhile.
    bool is_wanted = blocking->state == PENDING && blocker->stopped->unended &&
                     (blocking->member || !blocking->is_stopped || blocking->hold);
    if (lua_isnil(L, list) && is_wanted) {
        shelf_push(rt, L, SHELF_BLOCKED);
        lua_pushvalue(L, -2);
        lua_rawsetp(L, -2, blocking);
        lua_copy(L, -2, list);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    if (!is_wanted || !must_wait(rt, L, blocker)) return;
    const Promise *waiter = lua_touserdata(L, -1);
    bool is_known = lua_rawgetp(L, list, waiter) != LUA_TNIL;
    lua_pop(L, 1);
    if (is_known || waiter == blocking) return;
    lua_pushboolean(L, true);
    lua_rawsetp(L, list, waiter);
    lua_pushvalue(L, -1);
    lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    block(rt, L, blocker);
}

// Follows the waiters of a blocker as far as the next functions.
static void block_waiters(Runtime *rt, lua_State *L, const Blocker *blocker) {
    int list = lua_gettop(L) + 1, index = list + 1;
    lua_rawgetp(rt->shelf, SHELF_BLOCKED, lua_touserdata(L, blocker->index));
    lua_xmove(rt->shelf, L, 1);
    lua_pushvalue(L, blocker->index);
    for (lua_Integer next = 1; !lua_isnil(L, index); next++) {
        const Promise *promise = lua_touserdata(L, index);
        bool passes_on = next == 1 || promise->role != ROLE_ASYNC;
        if (next > 1 && promise->asks) promise_doubt_sources(rt, L, index, promise);
        for (lua_Integer at = 0; passes_on && (at = promise_next_waiter(L, index, promise, at));
             lua_pop(L, 1))
            if (must_wait(rt, L, blocker)) block_once(rt, L, blocker, list);
        if (lua_isnil(L, list)) break;
        lua_rawgeti(L, list, next);
        lua_replace(L, index);
    }
    lua_settop(L, list - 1);
}

// Whether the work of a promise that a stop has reached may outlast its turn in the queue.
static bool may_linger(Runtime *rt, Promise *promise) {
    if (promise->role == ROLE_HOST) return promise->hold && hold_native(rt, promise->hold)->lingers;
    if (promise->role != ROLE_ASYNC) return promise->role == ROLE_GROUP;
    return task_of(rt, promise->member)->blockers || async_is_running(rt, promise) ||
           async_may_await_in_close(rt, promise);
}

// For the promise on top, whose task `ref` is claimed.
static void block_if_lingering(Runtime *rt, lua_State *L, TaskRef ref, Scope *stopped) {
    Promise *promise = lua_touserdata(L, -1);
    if (promise->state != PENDING || !promise->handled || !may_linger(rt, promise)) return;
    block_waiters(rt, L,
                  &(Blocker){lua_gettop(L), task_scope(rt, ref), stopped,
                             promise->role == ROLE_HOST, promise->age});
}

// Has the promise on top doubt what it waits for. One that is about to follow another becomes its
// waiter now, as the job for that has been dropped.
static void look_at_sources(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L);
    Promise *promise = lua_touserdata(L, index), *source = NULL;
    if (promise->asks) promise_doubt_sources(rt, L, index, promise);
    if (promise->role == ROLE_ASYNC && rt->has_requests) {
        source = async_push_awaited(rt, L, promise);
        if (source && source->asks) promise_doubt(rt, L, index + 1, source);
    } else if (promise->role == ROLE_FORWARD && promise->state == PENDING) {
        lua_getiuservalue(L, index, SLOT_ROLE);
        clear_slot(L, index, SLOT_ROLE);
        if (!(source = to_promise(rt, L, index + 1))) return;
        waiters_make_table(rt, L, index + 1, source);
        if (source->state != PENDING) return;
        source->handled = true;
        lua_pushvalue(L, index);
        waiters_add(rt, L, index + 1);
    }
}

int stop_plan(lua_State *L) {
    const StopPlan *plan = lua_touserdata(L, 1);
    Runtime *rt = plan->rt;
    // A finalizer may begin another stop, which works through only its own tasks. If it closes a
    // scenario instead, that empties the whole queue, and nothing is left to plan.
    for (int pass = 0; pass < 2; pass++) {
        TaskRef ref = rt->stop_queue;
        for (uint64_t drains = rt->stop_drains; ref && ref != plan->until; lua_settop(L, 1)) {
            TaskRef next = task_of(rt, ref)->next;
            bool is_scope = task_of(rt, ref)->kind == TASK_SCOPE;
            task_push_value(rt, L, ref);
            // What is blocked joins the stopped scope, which must not come to wait for its own end.
            bool may_block = pass && scope_is_inside(task_scope(rt, ref), plan->scope);
            if (is_scope && may_block && lua_getiuservalue(L, 2, SCOPE_ENDED) != LUA_TNIL) {
                const Scope *scope = lua_touserdata(L, 2);
                block_waiters(rt, L,
                              &(Blocker){3, task_scope(rt, ref), plan->scope, false, scope->age});
            } else if (!is_scope && lua_isuserdata(L, 2)) {
                if (may_block) block_if_lingering(rt, L, ref, plan->scope);
                if (!pass) look_at_sources(rt, L);
            }
            ref = drains == rt->stop_drains ? next : 0;
        }
    }
    if (rt->watches_signals) handlers_update_signals(rt, L);
    return 0;
}

void stop_plan_await(Runtime *rt, lua_State *L, Promise *function) {
    const Promise *source = async_push_awaited(rt, L, function);
    if (source && source->is_stopped && source->state == PENDING && function->member) {
        TaskRef ref = source->role == ROLE_HOST && source->hold ? source->hold : source->member;
        if (ref) block_if_lingering(rt, L, ref, task_scope(rt, ref));
    }
    lua_pop(L, 1);
}

void stop_unblock(Runtime *rt, lua_State *L, const Promise *promise) {
    if (lua_rawgetp(rt->shelf, SHELF_BLOCKED, promise) == LUA_TNIL) {
        lua_pop(rt->shelf, 1);
        return;
    }
    lua_xmove(rt->shelf, L, 1);
    lua_pushnil(rt->shelf);
    lua_rawsetp(rt->shelf, SHELF_BLOCKED, promise);
    // The last that is queued is the first to go on, so a source ends before its waiters.
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, -1); i > 0; i--, lua_pop(L, 1)) {
        lua_rawgeti(L, -1, i);
        TaskRef member = ((const Promise *)lua_touserdata(L, -1))->member;
        if (member && task_of(rt, member)->blockers && !--task_of(rt, member)->blockers)
            stop_queue_add(rt, member);
    }
    lua_pop(L, 1);
}

// ---- What a function has started ----

// Replaces the function on top with its starter, and returns that.
static Promise *go_to_starter(lua_State *L) {
    lua_getiuservalue(L, -1, SLOT_SECOND);
    lua_replace(L, -2);
    return lua_touserdata(L, -1);
}

void started_count(lua_State *L, int index) {
    lua_pushvalue(L, index);
    Promise *function = lua_touserdata(L, -1);
    while (function && function_state(function)->unended++ == 0) function = go_to_starter(L);
    lua_pop(L, 1);
}

void started_uncount(Runtime *rt, lua_State *L, int index) {
    lua_pushvalue(L, index);
    Promise *function = lua_touserdata(L, -1);
    while (function && --function_state(function)->unended == 0) function = go_to_starter(L);
    if (function && function->member && function_state(function)->unended == 1 &&
        function_state(function)->wait == WAIT_FOR_STARTED)
        stop_queue_add(rt, function->member);
    lua_pop(L, 1);
}
