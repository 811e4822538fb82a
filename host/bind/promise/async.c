#include "bind/promise/async.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/defers.h"
#include "bind/promise/loans.h"
#include "bind/work/uncaught.h"

#define FEW_VALUES 8 // fit on any stack

// Its address follows the error when a function has failed.
static const char failed_mark;

bool is_main_script(const Runtime *rt) {
    // A timer that started the script may have refreshed itself, and must not run inside itself.
    for (const Activation *activation = rt->activation; activation;
         activation = activation->parent) {
        const Progress *progress = activation->progress;
        if (!progress || !progress->task || progress->loop != current_loop(rt)) continue;
        TaskKind kind = task_of(rt, progress->task)->kind;
        if (kind == TASK_TIMEOUT || kind == TASK_INTERVAL) return false;
    }
    return rt->activation && rt->activation->thread && rt->activation->promise->is_main;
}

// Whether the error is only being raised again, after a deferred clean-up or a pcall.
static bool is_passed_on(Runtime *rt, lua_State *L, const Activation *activation) {
    if (is_cancellation(rt, L, 1)) return true;
    lua_State *from = activation->from;
    int top = lua_gettop(from);
    bool has_kept = lua_getiuservalue(from, activation->promise_index, SLOT_ROLE) == LUA_TUSERDATA;
    if (has_kept) lua_getiuservalue(from, -1, 1);
    lua_xmove(from, L, 1);
    lua_settop(from, top);
    return has_kept && lua_rawequal(L, 1, -1);
}

// The failure is kept in the promise, as a <close> handler may await while the error unwinds. A
// promise that a cancel has settled keeps only the traceback.
static int keep_traceback(lua_State *L) {
    Runtime *rt = runtime_push(L);
    const Activation *activation = own_activation(rt, L);
    if (activation &&
        !(activation->floor && activation->promise->doomed && is_passed_on(rt, L, activation))) {
        lua_pushvalue(L, 1);
        traceback_push_raised(L);
        lua_pushvalue(L, -1);
        lua_insert(L, 2);
        pack_values(L, 2);
        bool is_pending = activation->promise->state == PENDING;
        if (!is_pending) lua_settop(L, 2);
        lua_xmove(L, activation->from, 1);
        lua_setiuservalue(activation->from, activation->promise_index,
                          is_pending ? SLOT_ROLE : SLOT_TRACEBACK);
    }
    lua_settop(L, 1);
    return 1;
}

// Pushes the traceback that keep_traceback has kept.
static void push_kept_traceback(lua_State *L, int index, const Promise *promise) {
    if (promise->state != PENDING) {
        lua_getiuservalue(L, index, SLOT_TRACEBACK);
    } else if (lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TUSERDATA) {
        unpack_values(L);
        lua_remove(L, -2);
    }
}

// The stack of `body`, which the arguments follow.
enum { HANDLER = 1, PROMISE, FUNCTION };

static int body_finished(lua_State *L, int status, lua_KContext context) {
    (void)context;
    if (UNLIKELY(status > LUA_YIELD)) lua_pushlightuserdata(L, (void *)&failed_mark);
    return lua_gettop(L) - PROMISE;
}

// Under a pcall, an error unwinds and closes <close>
// variables.
static int body(lua_State *L) {
    return body_finished(
        L, lua_pcallk(L, lua_gettop(L) - FUNCTION, LUA_MULTRET, HANDLER, 0, body_finished), 0);
}

static void end_function(lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    clear_slot(L, index, SLOT_SECOND);
}

static void abandon_defers(Runtime *rt, lua_State *L, int index, int count) {
    lua_pushvalue(L, index);
    defers_abandon(rt, L, count);
}

// Pops a failure.
static void report_unless_cancellation(Runtime *rt, lua_State *L) {
    if (is_cancellation(rt, L, -2))
        lua_pop(L, 2);
    else
        report_uncaught(rt, L);
}

// The cancel that waits for the function goes on in a review.
static void review_doomed(Runtime *rt, const Promise *promise) {
    if (promise->member) scope_request_review(rt, task_scope(rt, promise->member));
}

// Pops its results or its error. Its promise is left for the cancel.
static void finish_doomed(Runtime *rt, lua_State *L, int index, Promise *promise, int count,
                          bool failed) {
    review_doomed(rt, promise);
    if (!failed) {
        lua_pop(L, count);
        return;
    }
    push_kept_traceback(L, index, promise);
    report_unless_cancellation(rt, L);
}

static bool runs_others(const Runtime *rt, const lua_State *thread) {
    const Activation *activation = rt->activation;
    while (activation && activation->thread != thread) activation = activation->parent;
    return activation && activation->runs_others;
}

lua_State *async_waiting_thread(Promise *promise) {
    if (promise->role != ROLE_ASYNC) return NULL;
    return runs_others(promise_runtime(promise), role_extra(promise)->thread)
               ? role_extra(promise)->thread
               : async_thread(promise);
}

Promise *async_push_awaited(Runtime *rt, lua_State *L, Promise *promise) {
    lua_State *thread = async_waiting_thread(promise);
    if (thread && lua_gettop(thread) && lua_checkstack(thread, 1)) {
        lua_pushvalue(thread, 1);
        lua_xmove(thread, L, 1);
    } else {
        lua_pushnil(L);
    }
    return to_promise(rt, L, -1);
}

Promise *async_push_of_thread(Runtime *rt, lua_State *L, lua_State *thread) {
    lua_Debug call;
    if ((lua_status(thread) != LUA_YIELD && !runs_others(rt, thread)) ||
        !lua_checkstack(thread, 1) || !lua_getstack(thread, stack_depth(thread) - 1, &call) ||
        !lua_getlocal(thread, &call, PROMISE))
        return NULL;
    lua_xmove(thread, L, 1);
    Promise *promise = to_promise(rt, L, -1);
    if (!promise) lua_pop(L, 1);
    return promise;
}

void async_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    lua_State *thread = async_thread(promise);
    if (thread) {
        int top = lua_gettop(L);
        Promise *source = async_push_awaited(rt, L, promise);
        promise->role = ROLE_NONE;
        Activation activation = {.from = thread, .cleaning = true};
        activation_enter(rt, &activation);
        int status = coroutine_close(thread, L);
        activation_leave(rt, &activation);
        if (status != LUA_OK) {
            lua_xmove(thread, L, 1);
            // Lua closes a coroutine with no message handler, so only the cancel has a traceback.
            lua_getiuservalue(L, index, SLOT_SCOPE);
            scope_to_cancel_traceback(L);
            report_uncaught(rt, L);
        }
        end_function(L, index, promise);
        if (source) promise_orphan(rt, L, top + 1, source);
        if (promise->has_defers) abandon_defers(rt, L, index, 0);
        // The function had failed, and was awaiting in a <close> handler.
        if (promise->state == PENDING && lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TUSERDATA) {
            unpack_values(L);
            report_unless_cancellation(rt, L);
        }
        lua_settop(L, top);
    }
    promise_cancel(rt, L, index, promise);
}

// No error can be sent into coroutine.yield, so this hook raises one as it returns.
static void refuse_yield(lua_State *L, lua_Debug *event) {
    (void)event;
    Runtime *rt = runtime_push(L);
    copy_hook(rt->activation->from, L);
    watchdog_check(rt, L); // setting the hook has started its count anew
    luaL_error(L,
               "coroutine.yield cannot suspend an async function; write await(promise), or yield "
               "from a coroutine of your own");
}

// `is_last` is as for promise_resolve_last.
ALWAYS_INLINE Promise *finish(Runtime *rt, lua_State *L, const Activation *activation, int status,
                              int count, bool is_last) {
    lua_State *thread = activation->thread;
    Promise *promise = activation->promise;
    int index = activation->promise_index;
    bool failed = status != LUA_OK || (count == 2 && lua_touserdata(thread, -1) == &failed_mark);
    if (UNLIKELY(failed)) {
        if (status == LUA_OK) lua_pop(thread, 1);
        count = 1;
    }
    if (UNLIKELY(count > 1)) luaL_checkstack(L, count + LUA_MINSTACK, "too many results");
    lua_xmove(thread, L, count); // which also makes room on its stack
    // A script that has seen a coroutine may close it later, so only the unseen are used again.
    if (status == LUA_OK && !promise->exposed && !promise->is_kept && !rt->watchdog.abort &&
        !promise->doomed)
        coroutine_give_back(rt, thread);
    end_function(L, index, promise);
    if (UNLIKELY(promise->has_defers)) abandon_defers(rt, L, index, count);
    if (UNLIKELY(rt->has_permits) && promise->scoped && !failed)
        loans_renew(rt, L, promise, count, index);
    if (UNLIKELY(promise->doomed)) {
        finish_doomed(rt, L, index, promise, count, failed);
    } else if (UNLIKELY(failed)) {
        push_kept_traceback(L, index, promise);
        promise_fail(rt, L, index, promise);
    } else if (is_last) {
        return promise_resolve_last(rt, L, index, promise, count);
    } else {
        promise_resolve(rt, L, index, promise, count);
    }
    return NULL;
}

// `count` arguments are on the coroutine's stack.
ALWAYS_INLINE Promise *resume(Runtime *rt, lua_State *L, Activation *activation, int count,
                              bool is_last) {
    lua_State *thread = activation->thread;
    activation_enter(rt, activation);
    if (UNLIKELY(needs_attention(rt)) && watchdog_is_due(&rt->watchdog)) watchdog_alert(thread);
    lua_State *from = !is_last && activation->parent && activation->parent->thread ? NULL : L;
    int status = lua_resume(thread, from, count, &count);
    while (UNLIKELY(status == LUA_YIELD && !activation->awaiting)) {
        lua_pop(thread, count);
        lua_sethook(thread, refuse_yield, LUA_MASKRET | LUA_MASKCOUNT, 1);
        status = lua_resume(thread, from, 0, &count);
    }
    activation_leave(rt, activation);
    if (status != LUA_YIELD) return finish(rt, L, activation, status, count, is_last);
    if (LIKELY(!activation->cleaning)) return NULL;
    if (activation->promise->doomed)
        review_doomed(rt, activation->promise);
    else
        async_cancel(rt, L, activation->promise_index, activation->promise);
    return NULL;
}

// A host may keep the `L` that its main script calls it with. That coroutine is on top.
static void keep_for_host(Runtime *rt, lua_State *L, Promise *promise) {
    promise->is_kept = true;
    shelf_push(rt, L, SHELF_MAIN_THREADS);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}

ALWAYS_INLINE Promise *call(Runtime *rt, lua_State *L, int function, int count, CallKind kind) {
    activation_check(rt, L);
    int index = lua_gettop(L) + 1;
    Promise *promise = promise_new(rt, L, ROLE_ASYNC, SLOT_SECOND);
    promise->is_main = kind == CALL_MAIN || kind == CALL_HOSTS_MAIN;
    promise->fails_group = kind == CALL_IN_GROUP;
    promise->number = ++rt->coroutines.calls;
    lua_State *thread = role_extra(promise)->thread = coroutine_take(rt, L);
    if (UNLIKELY(kind == CALL_HOSTS_MAIN)) keep_for_host(rt, L, promise);
    lua_setiuservalue(L, index, SLOT_SECOND);
    if (UNLIKELY(promise->scoped)) promise_enlist(rt, L, index, promise);
    if (UNLIKELY(count > FEW_VALUES) &&
        !(lua_checkstack(thread, count + LUA_MINSTACK) && lua_checkstack(L, count + LUA_MINSTACK)))
        luaL_error(L, "stack overflow (too many values for an async function)");

    lua_pushcfunction(thread, body);
    lua_pushcfunction(thread, keep_traceback);
    lua_pushvalue(L, index);
    lua_pushvalue(L, function);
    for (int i = count; i > 0; i--) lua_pushvalue(L, index - i);
    lua_xmove(L, thread, count + 2);
    Activation activation = {
        .thread = thread, .from = L, .promise_index = index, .promise = promise};
    resume(rt, L, &activation, count + FUNCTION, false);
    return promise;
}

Promise *async_call(Runtime *rt, lua_State *L, int function, int count, CallKind kind) {
    Promise *promise = call(rt, L, function, count, kind);
    lua_copy(L, -1, -count - 1);
    lua_pop(L, count);
    return promise;
}

int call_async_function(lua_State *L) {
    call(runtime_of(L), L, lua_upvalueindex(2), lua_gettop(L), CALL_PLAIN);
    return 1;
}

ALWAYS_INLINE Promise *go_on(Runtime *rt, lua_State *L, int index, Promise *promise, bool is_last) {
    if (UNLIKELY(promise->role != ROLE_ASYNC || promise->state != PENDING || promise->doomed))
        return NULL;
    lua_State *thread = role_extra(promise)->thread;
    if (UNLIKELY(lua_status(thread) != LUA_YIELD)) {
        end_function(L, index, promise);
        lua_pushliteral(L,
                        "the coroutine of an async function was closed by hand while it awaited; "
                        "to stop one, run it in a scope and cancel that");
        lua_pushnil(L);
        promise_reject(rt, L, index, promise);
        return NULL;
    }
    Activation activation = {.thread = thread,
                             .from = L,
                             .promise_index = index,
                             .promise = promise,
                             .progress = rt->activation->progress};
    return resume(rt, L, &activation, 0, is_last);
}

Promise *async_continue(Runtime *rt, lua_State *L, int index, Promise *promise) {
    return go_on(rt, L, index, promise, true);
}

bool async_run_others(Runtime *rt, lua_State *L, Activation *activation) {
    Ring *ring = &rt->base.schedule.rings[QUEUE_MICROTASKS];
    ValueQueue *values = &rt->base.values[QUEUE_MICROTASKS];
    int index = lua_gettop(L) + 1;
    Promise *next = NULL;
    activation->runs_others = true;
    while (next != activation->promise && is_resume_next(rt, activation->progress)) {
        next = values_peek(values);
        if (next->is_main && next != activation->promise) break; // which may drive the loop itself
        activation->progress->fuel--;
        ring_take(ring);
        values_take(rt, L, values, 1);
        if (next != activation->promise) go_on(rt, L, index, next, false);
        lua_settop(L, index - 1);
    }
    activation->runs_others = false;
    return next == activation->promise;
}

void async_unwind(Runtime *rt, lua_State *L, int index, Promise *promise) {
    REQUIRE(promise->doomed && async_thread(promise));
    activation_check(rt, L);
    Promise *source = async_push_awaited(rt, L, promise);
    Activation activation = {.thread = async_thread(promise),
                             .from = L,
                             .promise_index = index,
                             .promise = promise,
                             .cleaning = true};
    resume(rt, L, &activation, 0, false);
    if (source) promise_orphan(rt, L, lua_gettop(L), source);
    lua_pop(L, 1);
}

void refuse_async_function(lua_State *L, int index) {
    if (lua_tocfunction(L, index) != call_async_function) return;
    lua_pushliteral(L, "this async function was never called, so there is nothing to wait for; "
                       "write fn() for its promise");
    raise_at_script_line(L);
}
