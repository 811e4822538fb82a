// The C API: callbacks, holds, promises, calls and events.
#include "bind/api.h"
#include "bind/async.h"
#include "bind/drive.h"
#include "bind/events.h"
#include "bind/failure.h"
#include "bind/native.h"

// What a protected function is asked to do. It takes `native` by setting that to NULL.
typedef struct Request {
    Runtime *rt;
    Native *native;
    lh_id owner; // 0 for the current scope
    TaskKind kind;
    JobQueue queue;
    double ms;
    const char *text;
    bool option;
    bool is_awaited; // by a script, which would wait in silence if it failed
    lh_id id;
} Request;

static lh_id submit(lua_State *L, lua_CFunction function, Request *request, int count,
                    int results) {
    if (request->rt->closed) {
        lua_pop(L, count);
    } else if (!api_call(L, function, request, count, results)) {
        request->id = 0;
        if (request->is_awaited) report_no_memory(request->rt);
    }
    if (request->native) native_free(request->rt, request->native);
    return request->id;
}

// The scope that the work is for, or NULL if that takes none.
static Scope *scope_for(const Request *request) {
    Runtime *rt = request->rt;
    if (rt->closed) return NULL;
    Scope *scope = rt->scope;
    if (request->owner) {
        TaskRef owner = task_find(rt, request->owner);
        if (!owner) return NULL;
        scope = task_scope(rt, owner);
    }
    return scope_is_cancelled(scope) ? NULL : scope;
}

static JobQueue queue_in(const Request *request, const Scope *scope) {
    return request->queue == QUEUE_TICKS ? schedule_tick_queue(&scope->loop->schedule)
                                         : request->queue;
}

// With `option`, for a job; else for a task.
static int make_room(lua_State *L) {
    const Request *request = api_context(L);
    Runtime *rt = request->rt;
    tasks_make_room(rt, L, 2);
    const Scope *scope = scope_for(request);
    if (!scope || !request->option) return 0;
    scope_push(rt, L, scope); // keeps its loop from the collector
    values_reserve(rt, L, &scope->loop->values[queue_in(request, scope)], 1);
    return 0;
}

// Makes all the room that the work needs, so that adding it cannot raise, and returns its scope or
// NULL. There mostly is room already, which saves the protected call.
ALWAYS_INLINE Scope *prepare(Request *request, bool is_job) {
    Runtime *rt = request->rt;
    request->option = is_job;
    for (Scope *scope; (scope = scope_for(request)) && lua_checkstack(rt->main, 1);) {
        JobQueue queue = queue_in(request, scope);
        if (is_job && scope->loop->values[queue].room) {
            JobRing *ring = &scope->loop->schedule.rings[queue];
            return !jobs_full(ring) || jobs_grow(ring, &rt->tasks.memory) ? scope : NULL;
        }
        if (!is_job && rt->tasks.room >= 2) return task_reserve_quietly(rt, scope) ? scope : NULL;
        if (!api_call(rt->main, make_room, request, 0, 0)) break;
    }
    return NULL;
}

ALWAYS_INLINE lh_id add_work(Request request, bool is_job, lh_callback callback) {
    Runtime *rt = request.rt;
    Scope *scope = prepare(&request, is_job);
    if (!scope && callback.release) callback.release(callback.data);
    Native *native = scope ? native_new(rt, callback) : NULL;
    if (!native) return 0;
    lua_pushlightuserdata(rt->main, native);
    if (is_job) {
        job_add(rt, rt->main, scope, queue_in(&request, scope), ACTION_NATIVE, 1, 0);
        return task_identify(rt, 0);
    }
    TaskRef owner = task_find(rt, request.owner);
    Origin origin = owner ? task_origin(rt, owner) : 0;
    TaskRef ref = task_new(rt, rt->main, scope, request.kind, ACTION_NATIVE, 1, origin);
    lh_id id = task_identify(rt, ref);
    if (request.kind == TASK_POLL) task_of(rt, ref)->source = request.owner;
    task_schedule(rt, ref, delay_from_ms(request.ms));
    return id;
}

static lh_id add_task(Runtime *rt, lh_id owner, TaskKind kind, double ms, lh_callback callback) {
    return add_work((Request){.rt = rt, .owner = owner, .kind = kind, .ms = ms}, false, callback);
}

static lh_id queue_for(Runtime *rt, lh_id owner, lh_queue_kind queue, lh_callback callback) {
    if (queue == LH_TICK || queue == LH_MICROTASK) {
        JobQueue ring = queue == LH_TICK ? QUEUE_TICKS : QUEUE_MICROTASKS;
        return add_work((Request){.rt = rt, .owner = owner, .queue = ring}, true, callback);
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

static TaskRef find(const Runtime *rt, lh_id id) { return rt->closed ? 0 : task_find(rt, id); }

// The promise of a hold, or NULL.
static Promise *promise_in(Runtime *rt, TaskRef ref) {
    if (!ref || task_of(rt, ref)->kind != TASK_HOLD) return NULL;
    return lua_touserdata(task_store(rt, ref), task_slot(ref));
}

bool lh_clear(lh_loop *loop, lh_id id) {
    TaskRef ref = find(loop, id);
    Promise *promise = promise_in(loop, ref);
    if (promise) promise->role = ROLE_NONE;
    if (ref) task_drop(loop, ref);
    return ref != 0;
}

bool lh_set_ref(lh_loop *loop, lh_id id, bool keeps_alive) {
    TaskRef ref = find(loop, id);
    if (ref) task_set_keeps_alive(loop, ref, keeps_alive);
    return ref != 0;
}

bool lh_set_source(lh_loop *loop, lh_id task, lh_id source) {
    TaskRef ref = find(loop, task);
    if (!ref || task_of(loop, ref)->kind != TASK_POLL || source < 0) return false;
    task_of(loop, ref)->source = source;
    return true;
}

bool lh_is_pending(const lh_loop *loop, lh_id id) { return find(loop, id) != 0; }

// With `option`, it has a promise, which is the result.
static int add_hold(lua_State *L) {
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    Origin origin = origin_here(rt, L);
    Promise *promise = request->option ? promise_new(rt, L, ROLE_NONE, SLOT_ROLE) : NULL;
    lua_settop(L, 1);
    lua_pushvalue(L, 1);
    TaskRef ref = task_new(rt, L, rt->scope, TASK_HOLD, ACTION_NONE, 1, origin);
    request->id = task_identify(rt, ref);
    if (!ref) { // the scope is cancelled already, so the hold is at once
        Native *native = request->native;
        request->native = NULL;
        native_run(rt, L, native, 0, true);
        return 1;
    }
    request->native->what = request->text ? request->text : "host";
    task_of(rt, ref)->data = request->native;
    request->native = NULL;
    if (!rt->hold_count++) call_attention(rt); // poll must ask the back end from now on
    task_set_keeps_alive(rt, ref, true);
    if (promise) {
        promise->role = ROLE_HOST;
        promise->number = ref;
    }
    return 1;
}

lh_id lh_hold(lh_loop *loop, const char *what, lh_callback on_cancel) {
    Request request = {.rt = loop, .native = native_new(loop, on_cancel), .text = what};
    return request.native ? submit(loop->main, add_hold, &request, 0, 0) : 0;
}

lh_id lh_promise(lh_loop *loop, lua_State *L, const char *what, lh_callback on_cancel) {
    Request request = {.rt = loop, .text = what, .option = true};
    request.native = native_new(loop, on_cancel);
    return request.native ? submit(L, add_hold, &request, 0, 1) : 0;
}

// With `option`, it fulfils.
static int settle(lua_State *L) {
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    TaskRef ref = find(rt, request->owner);
    Promise *promise = promise_in(rt, ref);
    if (!promise) return 0;
    task_push(rt, L, ref);
    lua_insert(L, 1);
    lh_clear(rt, request->owner);
    request->id = request->owner;
    if (request->option) {
        promise_resolve(rt, L, 1, promise, lua_gettop(L) - 1);
    } else {
        lua_pushnil(L);
        promise_reject(rt, L, 1, promise);
    }
    return 0;
}

bool lh_resolve(lh_loop *loop, lua_State *L, lh_id promise, int count) {
    return submit(L, settle,
                  &(Request){.rt = loop, .owner = promise, .option = true, .is_awaited = true},
                  count, 0);
}

bool lh_reject(lh_loop *loop, lua_State *L, lh_id promise) {
    return submit(L, settle, &(Request){.rt = loop, .owner = promise, .is_awaited = true}, 1, 0);
}

// function, arguments. With `option`, it is the main script.
static int call(lua_State *L) {
    enum { FUNCTION = 1, PROMISE, WAITER };
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    if (request->option && !rt->frame) schedule_restart(&rt->base.schedule);
    Promise *promise = async_call(rt, L, FUNCTION, lua_gettop(L) - 1, request->option);
    if (request->option) shelf_set(rt, L, SHELF_MAIN);
    if (request->native && !current_loop(rt)->root.cancelled) {
        rt->scope = &current_loop(rt)->root; // so that the host learns of a cancellation too
        promise_new(rt, L, ROLE_NATIVE, SLOT_ROLE);
        lua_pushlightuserdata(L, request->native);
        lua_setiuservalue(L, WAITER, SLOT_ROLE);
        promise_subscribe(rt, L, PROMISE, promise, WAITER);
        request->native = NULL;
    }
    request->id = 1;
    return 0;
}

static bool enter_and_call(lua_State *L, Request *request, int count) {
    Runtime *rt = request->rt;
    if (!lua_checkstack(L, LUA_MINSTACK)) {
        if (request->native) native_free(rt, request->native);
        lua_pop(L, count + 1);
        return false;
    }
    Scope *scope = rt->scope;
    entry_begin(rt);
    bool succeeded = submit(L, call, request, count + 1, 0);
    rt->scope = scope;
    entry_end(rt, L);
    return succeeded;
}

bool lh_call(lh_loop *loop, lua_State *L, int count, lh_callback done) {
    Request request = {.rt = loop};
    if (!done.run) {
        if (done.release) done.release(done.data);
    } else if (!(request.native = native_new(loop, done))) {
        lua_pop(L, count + 1);
        return false;
    }
    return enter_and_call(L, &request, count);
}

bool lh_main(lh_loop *loop, lua_State *L, int count) {
    return enter_and_call(L, &(Request){.rt = loop, .option = true}, count);
}

static int push_target(lua_State *L) {
    Request *request = api_context(L);
    target_push_new(request->rt, L);
    request->id = 1;
    return 1;
}

bool lh_push_events(lh_loop *loop, lua_State *L) {
    return submit(L, push_target, &(Request){.rt = loop}, 0, 1);
}

// arguments, target. With `option`, it only asks whether anybody listens.
static int dispatch(lua_State *L) {
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    if (!runtime_to_object(rt, L, -1, SHELF_TARGET_META)) return 0;
    lua_pushstring(L, request->text);
    if (request->option) {
        request->id = target_has_listeners(L, 1, 2);
        return 0;
    }
    lua_rotate(L, 1, 2);
    Scope *root = &current_loop(rt)->root; // each listener has a scope of its own
    task_schedule(rt, task_new(rt, L, root, TASK_POLL, ACTION_DISPATCH, lua_gettop(L), 0), 0);
    request->id = 1;
    return 0;
}

static bool submit_event(lua_State *L, int target, Request request, int count) {
    if (request.rt->closed || !lua_checkstack(L, 1)) {
        lua_pop(L, count);
        return false;
    }
    if (target)
        lua_pushvalue(L, target);
    else
        shelf_push(request.rt, L, SHELF_HANDLERS);
    return submit(L, dispatch, &request, count + 1, 0);
}

bool lh_dispatch(lh_loop *loop, lua_State *L, int target, const char *type, int count) {
    return submit_event(L, target, (Request){.rt = loop, .text = type, .is_awaited = true}, count);
}

bool lh_has_listeners(lh_loop *loop, lua_State *L, int target, const char *type) {
    return submit_event(L, target, (Request){.rt = loop, .text = type, .option = true}, 0);
}
