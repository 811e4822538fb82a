// The C API: refs, promises, and calls of Lua functions that may await.
#include "bind/api/protect.h"
#include "bind/base/failures.h"
#include "bind/promise/async.h"
#include "bind/promise/requests.h"
#include "bind/run/entry.h"
#include "bind/work/callbacks.h"

// The promise of a hold, or NULL.
static Promise *promise_in(Runtime *rt, TaskRef ref) {
    if (!ref || task_of(rt, ref)->kind != TASK_HOLD) return NULL;
    return lua_touserdata(task_store(rt, ref), task_slot(ref));
}

bool lh_clear(lh_loop *loop, lh_id id) {
    TaskRef ref = api_find(loop, id);
    Promise *promise = promise_in(loop, ref);
    if (promise) promise->role = ROLE_NONE;
    if (ref) task_drop(loop, ref);
    return ref != 0;
}

// Its promise, if it has one, is the result.
static int add_hold(lua_State *L, bool has_promise) {
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    Origin origin = origin_here(rt, L);
    Promise *promise = has_promise ? promise_new(rt, L, ROLE_NONE, SLOT_ROLE) : NULL;
    lua_settop(L, 1);
    lua_pushvalue(L, 1);
    TaskRef ref = task_new(rt, L, rt->scope, TASK_HOLD, ACTION_NONE, 1, origin);
    request->result = task_identify(rt, ref);
    if (!ref) { // the scope is cancelled already, so the hold is at once
        Native *native = request->native;
        request->native = NULL;
        native_run(rt, L, native, 0, true);
        return 1;
    }
    request->native->what = request->text ? request->text : "host";
    task_of(rt, ref)->data = request->native;
    request->native = NULL;
    if (!rt->host.hold_count++) call_attention(rt); // poll must ask the back end from now on
    task_set_keeps_alive(rt, ref, true);
    if (UNLIKELY(rt->observer)) task_note_scheduled(rt, ref);
    if (promise) {
        promise->role = ROLE_HOST;
        promise->number = ref;
    }
    return 1;
}

static int add_plain_hold(lua_State *L) { return add_hold(L, false); }
static int add_promise(lua_State *L) { return add_hold(L, true); }

lh_id lh_hold(lh_loop *loop, const char *what, lh_callback on_cancel) {
    Request request = {.rt = loop, .native = native_new(&loop->natives, on_cancel), .text = what};
    return request.native ? api_submit(loop->main, add_plain_hold, &request, 0, 0) : 0;
}

lh_id lh_promise(lh_loop *loop, lua_State *L, const char *what, lh_callback on_cancel) {
    Request request = {.rt = loop, .text = what};
    request.native = native_new(&loop->natives, on_cancel);
    return request.native ? api_submit(L, add_promise, &request, 0, 1) : 0;
}

static int settle(lua_State *L, PromiseState state) {
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    TaskRef ref = api_find(rt, request->promise);
    Promise *promise = promise_in(rt, ref);
    if (!promise) return 0;
    task_push(rt, L, ref);
    lua_insert(L, 1);
    lh_clear(rt, request->promise);
    request->result = request->promise;
    if (request->native && !is_adoptable(rt, L, 2)) {
        lua_pushlightuserdata(L, request->native);
        lua_setiuservalue(L, 1, SLOT_SECOND);
        Native *native = request->native;
        request->native = NULL; // the loan has it, even if waking a waiter runs out of memory
        if (!promise_lend(rt, L, 1, promise, lua_gettop(L) - 1)) request->native = native;
    } else if (state == FULFILLED) {
        promise_resolve(rt, L, 1, promise, lua_gettop(L) - 1);
    } else {
        promise->seen = promise_is_forsaken(L, 1, promise); // the host decides whether it matters
        lua_pushnil(L);
        promise_reject(rt, L, 1, promise);
    }
    return 0;
}

static int fulfil(lua_State *L) { return settle(L, FULFILLED); }
static int reject(lua_State *L) { return settle(L, REJECTED); }

bool lh_resolve(lh_loop *loop, lua_State *L, lh_id promise, int count) {
    return api_submit(L, fulfil, &(Request){.rt = loop, .promise = promise, .is_awaited = true},
                      count, 0);
}

bool lh_lend(lh_loop *loop, lua_State *L, lh_id promise, int count, lh_callback give_back) {
    Request request = {.rt = loop, .promise = promise, .is_awaited = true};
    const Promise *lent = promise_in(loop, api_find(loop, promise));
    if (lent && lent->scoped) {
        request.native = native_new(&loop->natives, give_back);
        if (!request.native) report_no_memory(loop);
    } else if (give_back.release) {
        give_back.release(give_back.data);
    }
    return api_submit(L, fulfil, &request, count, 0);
}

bool lh_is_forsaken(lh_loop *loop, lh_id promise) {
    TaskRef ref = api_find(loop, promise);
    lua_State *L = loop->main;
    if (!promise_in(loop, ref) || !lua_checkstack(L, LUA_MINSTACK)) return false;
    task_push(loop, L, ref);
    bool is_forsaken = promise_is_forsaken(L, lua_gettop(L), lua_touserdata(L, -1));
    lua_pop(L, 1);
    return is_forsaken;
}

bool lh_reject(lh_loop *loop, lua_State *L, lh_id promise) {
    return api_submit(L, reject, &(Request){.rt = loop, .promise = promise, .is_awaited = true}, 1,
                      0);
}

// function, arguments.
static int call(lua_State *L, bool is_main) {
    enum { FUNCTION = 1, PROMISE, WAITER };
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    if (is_main && !rt->activation) schedule_restart(&rt->base.schedule);
    Promise *promise =
        async_call(rt, L, FUNCTION, lua_gettop(L) - 1, is_main ? CALL_HOSTS_MAIN : CALL_PLAIN);
    if (is_main) shelf_set(rt, L, SHELF_MAIN);
    if (request->native && !current_loop(rt)->root.cancelled) {
        rt->scope = &current_loop(rt)->root; // so that the host learns of a cancellation too
        promise_new(rt, L, ROLE_NATIVE, SLOT_ROLE);
        lua_pushlightuserdata(L, request->native);
        lua_setiuservalue(L, WAITER, SLOT_ROLE);
        promise_subscribe(rt, L, PROMISE, promise, WAITER);
        request->native = NULL;
    }
    request->result = 1;
    return 0;
}

static int call_function(lua_State *L) { return call(L, false); }
static int call_main(lua_State *L) { return call(L, true); }

static bool enter_and_call(lua_State *L, lua_CFunction function, Request *request, int count) {
    Runtime *rt = request->rt;
    if (!lua_checkstack(L, LUA_MINSTACK)) {
        if (request->native) native_free(&rt->natives, request->native);
        lua_pop(L, count + 1);
        return false;
    }
    Scope *scope = rt->scope;
    entry_begin(rt);
    bool succeeded = api_submit(L, function, request, count + 1, 0);
    scope_enter(rt, scope);
    entry_end(rt, L);
    return succeeded;
}

bool lh_call(lh_loop *loop, lua_State *L, int count, lh_callback done) {
    Request request = {.rt = loop};
    if (!done.run) {
        if (done.release) done.release(done.data);
    } else if (!(request.native = native_new(&loop->natives, done))) {
        lua_pop(L, count + 1);
        return false;
    }
    return enter_and_call(L, call_function, &request, count);
}

bool lh_main(lh_loop *loop, lua_State *L, int count) {
    return enter_and_call(L, call_main, &(Request){.rt = loop}, count);
}
