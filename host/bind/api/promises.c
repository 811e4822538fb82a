// The C API: holds and promises, and the requests among them.
#include "bind/api/protect.h"
#include "bind/base/failures.h"
#include "bind/promise/holds.h"
#include "bind/promise/requests.h"
#include "bind/promise/stop_queue.h"
#include "bind/promise/waiters.h"
#include "bind/work/callbacks.h"
#include "bind/work/starter.h"
#include "bind/work/uncaught.h"

bool lh_clear(lh_loop *loop, lh_id id) {
    TaskRef ref = api_find(loop, id);
    if (hold_find(loop, id))
        hold_end(loop, ref);
    else if (ref)
        task_drop(loop, ref);
    return ref != 0;
}

// ---- Making holds ----

// Makes a new task the hold of the request's callback.
static void begin_hold(Runtime *rt, HostCall *request, TaskRef ref) {
    Native *native = task_of(rt, ref)->data = request->native;
    request->native = NULL;
    native->what = request->text ? request->text : "host";
    native->hold = ref;
    native->age = ++rt->last_age;
    if (!rt->host.hold_count++) call_attention(rt); // poll must ask the back end from now on
}

// Runs the request's callback now, in place of a hold.
static void run_at_once(Runtime *rt, lua_State *L, HostCall *request) {
    Native *native = request->native;
    request->native = NULL;
    native_run(rt, L, native, 0, true);
}

// Its promise, if it has one, is the result.
static int add_hold(lua_State *L, bool has_promise) {
    HostCall *request = api_context(L);
    Runtime *rt = request->rt;
    Origin origin = origin_here(rt, L);
    Promise *promise = has_promise ? promise_new(rt, L, ROLE_NONE, SLOT_SECOND) : NULL;
    lua_settop(L, 1);
    lua_pushvalue(L, 1);
    TaskRef ref = task_new(rt, L, rt->scope, TASK_HOLD, ACTION_NONE, 1, origin);
    request->result = task_identify(rt, ref);
    if (!ref) { // the scope is cancelled already, so the hold is at once
        run_at_once(rt, L, request);
        return 1;
    }
    begin_hold(rt, request, ref);
    task_set_keeps_alive(rt, ref, true);
    if (UNLIKELY(rt->observer)) task_note_scheduled(rt, ref);
    if (promise) {
        promise->role = ROLE_HOST;
        promise->hold = ref;
    }
    if (starter_is_tracked(rt)) hold_keep_starter(rt, L, request->result);
    return 1;
}

static int add_plain_hold(lua_State *L) { return add_hold(L, false); }
static int add_promise(lua_State *L) { return add_hold(L, true); }

lh_id lh_hold(lh_loop *loop, const char *what, lh_callback on_cancel) {
    HostCall request = {.rt = loop, .native = native_new(&loop->natives, on_cancel), .text = what};
    return request.native ? api_submit(loop->main, add_plain_hold, &request, 0, 0) : 0;
}

lh_id lh_promise(lh_loop *loop, lua_State *L, const char *what, lh_callback on_cancel) {
    HostCall request = {.rt = loop, .text = what};
    request.native = native_new(&loop->natives, on_cancel);
    return request.native ? api_submit(L, add_promise, &request, 0, 1) : 0;
}

// In a stop, the callback becomes one more of the holds that the scope closes last.
static int close_last(lua_State *L) {
    HostCall *request = api_context(L);
    Runtime *rt = request->rt;
    tasks_make_room(rt, L, 1);
    lua_pushnil(L);
    TaskRef ref = rt->scope->is_ending && ids_reserve(&rt->ids, &rt->tasks)
                      ? task_new_quietly(rt, L, rt->scope, TASK_HOLD, ACTION_NONE)
                      : 0;
    request->result = task_identify(rt, ref);
    if (!ref) {
        run_at_once(rt, L, request);
        return 0;
    }
    begin_hold(rt, request, ref);
    scope_unlink(rt, ref);
    scope_link_last(rt, ref, LIST_KEPT);
    return 0;
}

bool lh_close_last(lh_loop *loop, lh_callback callback) {
    HostCall request = {
        .rt = loop, .native = native_new(&loop->natives, callback), .text = "close"};
    return request.native && api_submit(loop->main, close_last, &request, 0, 0);
}

bool lh_set_lingering(lh_loop *loop, lh_id id, bool outlasts_timeouts) {
    Native *native = hold_find(loop, id);
    if (!native) return false;
    native->lingers = true;
    native->outlasts_timeouts = outlasts_timeouts;
    return true;
}

// ---- Settling promises ----

// Whether the promise at `index` is pending and has had waiters, none of which would react any
// more.
static bool is_forsaken(lua_State *L, int index, const Promise *promise) {
    return promise->handled && !promise->is_stopped &&
           !promise_has_waiter(L, index, promise, false);
}

// The error, if there is one, for a hold that a stop waits for. The stop takes it from the promise.
static int end_lingering(lua_State *L, HostCall *request, bool has_failed) {
    enum { ERROR = 1, PROMISE };
    Runtime *rt = request->rt;
    lua_settop(L, ERROR);
    lua_pushnil(L);
    pack_values(L, 2);
    TaskRef ref = api_find(rt, request->promise);
    if (!ref) return 0;
    request->result = request->promise;
    bool has_promise = hold_push_promise(rt, L, ref) != NULL;
    scope_push(rt, L, task_scope(rt, ref));
    hold_end(rt, ref);
    if (!has_failed) return 0;
    lua_pushvalue(L, ERROR);
    if (has_promise) {
        lua_setiuservalue(L, PROMISE, SLOT_ROLE);
    } else {
        unpack_values(L);
        lua_pushvalue(L, PROMISE + 1);
        report_uncaught_in(rt, L);
    }
    return 0;
}

// The values, or the reason.
static int settle(lua_State *L, PromiseState state) {
    HostCall *request = api_context(L);
    Runtime *rt = request->rt;
    const Native *native = hold_find(rt, request->promise);
    if (!native) return 0;
    if (is_claimed(rt, native->hold)) return end_lingering(L, request, state == REJECTED);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    Promise *promise = hold_push_promise(rt, L, native->hold);
    if (!promise) return 0;
    lua_insert(L, 1);
    if (native->request && state == FULFILLED) arrival_begin(rt, L, 2);
    hold_end(rt, native->hold);
    request->result = request->promise;
    if (state == FULFILLED) {
        promise_resolve(rt, L, 1, promise, lua_gettop(L) - 1);
        // If it follows another promise now, a cancel must find it without the hold.
        if (promise->scoped && promise->state == PENDING) promise_enlist(rt, L, 1, promise);
    } else {
        promise->seen = is_forsaken(L, 1, promise); // the host decides whether it matters
        lua_pushnil(L);
        promise_reject(rt, L, 1, promise);
    }
    return 0;
}

static int fulfil(lua_State *L) { return settle(L, FULFILLED); }
static int reject(lua_State *L) { return settle(L, REJECTED); }

bool lh_resolve(lh_loop *loop, lua_State *L, lh_id promise, int count) {
    return api_submit(L, fulfil, &(HostCall){.rt = loop, .promise = promise, .is_awaited = true},
                      count, 0);
}

bool lh_reject(lh_loop *loop, lua_State *L, lh_id promise) {
    return api_submit(L, reject, &(HostCall){.rt = loop, .promise = promise, .is_awaited = true}, 1,
                      0);
}

bool lh_is_forsaken(lh_loop *loop, lh_id promise) {
    const Native *native = hold_find(loop, promise);
    lua_State *L = loop->main;
    if (!native || !lua_checkstack(L, LUA_MINSTACK)) return false;
    const Promise *found = hold_push_promise(loop, L, native->hold);
    bool has_nobody = found && is_forsaken(L, lua_gettop(L), found);
    lua_pop(L, 1);
    return has_nobody;
}

// ---- Requests ----

// The promise of the hold with that id, unless it has none or is being stopped. Cannot raise.
static Promise *find_promise(Runtime *rt, lh_id id) {
    const Native *native = hold_find(rt, id);
    Promise *promise = native ? hold_promise(rt, native->hold) : NULL;
    return promise && !promise->is_stopped ? promise : NULL;
}

bool lh_set_request(lh_loop *loop, lh_id promise, const lh_request *functions) {
    Promise *found = find_promise(loop, promise);
    if (!found || found->handled || !functions) return false;
    hold_find(loop, promise)->request = functions;
    found->asks = loop->has_requests = true;
    return true;
}

bool lh_offer(lh_loop *loop, lh_id request) {
    const Native *native = hold_find(loop, request);
    if (native && native->request) hold_offer(loop, native->hold);
    return native && native->request;
}

// The values. They wait in the promise as an offer, behind a filler since a pack cannot be empty.
static int lend(lua_State *L) {
    HostCall *request = api_context(L);
    Runtime *rt = request->rt;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_pushboolean(L, true);
    lua_insert(L, 1);
    pack_values(L, lua_gettop(L));
    Promise *promise = find_promise(rt, request->promise);
    if (!promise) return 0;
    hold_push_promise(rt, L, promise->hold);
    lua_insert(L, 1);
    lh_callback give_back = request->native->callback;
    request->native->callback = (lh_callback){0};
    request->result = request->promise;
    rt->has_requests = true;
    hold_lend(rt, L, 1, promise, give_back);
    return 0;
}

bool lh_lend(lh_loop *loop, lua_State *L, lh_id promise, int count, lh_callback give_back) {
    HostCall request = {.rt = loop, .promise = promise, .is_awaited = true};
    const Promise *lent = find_promise(loop, promise);
    if (lent && lent->scoped) { // outside every scope, nothing could cancel it
        request.native = native_new(&loop->natives, give_back);
        if (!request.native) report_no_memory(loop);
    } else if (give_back.release) {
        give_back.release(give_back.data);
    }
    return api_submit(L, request.native ? lend : fulfil, &request, count, 0);
}
