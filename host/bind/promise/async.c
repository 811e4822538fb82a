// Calls, resumes and unwinds async functions: see async.h.
#include "bind/promise/async.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/arrival.h"
#include "bind/promise/await.h"
#include "bind/promise/defers.h"
#include "bind/promise/rejections.h"
#include "bind/promise/stop.h"
#include "bind/promise/stop_order.h"
#include "bind/work/uncaught.h"

// A function that is deeper in calls than this is taken to have a <close> variable that waits,
// since looking at each call takes quadratic time.
#define MOST_SEARCHED_CALLS 200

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

// ---- The failure that unwinds a function ----

// The user values of the pack that then takes the coroutine's place in SLOT_ROLE.
enum { KEPT_VALUE = 1, KEPT_TRACEBACK, KEPT_THREAD };

bool async_push_failure(lua_State *L, int index) {
    bool is_kept = lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TUSERDATA;
    if (is_kept) unpack_values(L);
    lua_pop(L, 1);
    return is_kept;
}

// Pushes the coroutine of the function at `index`.
static void push_thread(lua_State *L, int index) {
    if (lua_getiuservalue(L, index, SLOT_ROLE) != LUA_TUSERDATA) return;
    lua_getiuservalue(L, -1, KEPT_THREAD);
    lua_remove(L, -2);
}

void async_keep_failure(lua_State *L, int index) {
    push_thread(L, index);
    pack_values(L, KEPT_THREAD);
    lua_setiuservalue(L, index, SLOT_ROLE);
}

void async_forget_failure(lua_State *L, int index) {
    push_thread(L, index);
    lua_setiuservalue(L, index, SLOT_ROLE);
}

// The message handler of an async function.
static int keep_traceback(lua_State *L) {
    enum { ERROR = 1, RUNTIME, OWN_PROMISE };
    lua_settop(L, ERROR);
    Runtime *rt = runtime_push(L);
    const Activation *activation = own_activation(rt, L);
    if (activation) {
        push_own_promise(L, activation);
        // A stop raises the same error again after each deferred clean-up, and after each pcall.
        bool is_passed_on = activation->floor && activation->promise->is_stopped &&
                            (is_cancellation(rt, L, ERROR) ||
                             (async_push_failure(L, OWN_PROMISE) && lua_rawequal(L, ERROR, -2)));
        if (!is_passed_on) {
            lua_pushvalue(L, ERROR);
            traceback_push_raised(L);
            async_keep_failure(L, OWN_PROMISE);
        }
    }
    lua_settop(L, ERROR);
    return 1;
}

// Pushes the traceback that keep_traceback has kept, or nil.
static void push_kept_traceback(lua_State *L, int index) {
    if (async_push_failure(L, index))
        lua_remove(L, -2);
    else
        lua_pushnil(L);
}

// ---- Running ----

// The stack of `body`, which the arguments follow.
enum { HANDLER = 1, PROMISE = BODY_PROMISE, FUNCTION };

static int body_finished(lua_State *L, int status, lua_KContext context) {
    (void)context;
    if (UNLIKELY(status > LUA_YIELD)) lua_pushlightuserdata(L, (void *)&failed_mark);
    return lua_gettop(L) - PROMISE;
}

// Under a pcall, an error unwinds and closes <close> variables.
static int body(lua_State *L) {
    return body_finished(
        L, lua_pcallk(L, lua_gettop(L) - FUNCTION, LUA_MULTRET, HANDLER, 0, body_finished), 0);
}

// An ended function stays in the chain of starters only if it has started another, which may still
// be stopped. It then skips those that have ended before it, so the chain cannot grow for ever.
static void leave_starters(lua_State *L, int index, Promise *promise) {
    const FunctionState *state = function_state(promise);
    if (LIKELY(!state->has_started && !state->tracks_callbacks && !promise->is_main)) {
        clear_slot(L, index, SLOT_SECOND);
    } else if (!state->unended) { // else a stop has counted it in each of them
        lua_getiuservalue(L, index, SLOT_SECOND);
        for (const Promise *starter;
             (starter = lua_touserdata(L, -1)) && starter->role != ROLE_ASYNC;) {
            lua_getiuservalue(L, -1, SLOT_SECOND);
            lua_replace(L, -2);
        }
        lua_setiuservalue(L, index, SLOT_SECOND);
    }
}

// For a function whose `count` results are on top.
ALWAYS_INLINE void end_function(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    FunctionState *state = function_state(promise);
    state->thread = NULL;
    if (UNLIKELY(state->has_defers)) {
        lua_pushvalue(L, index);
        defers_abandon(rt, L, count);
    }
    if (UNLIKELY(promise->is_stopped)) return; // its stop sees to the rest
    promise->role = ROLE_NONE;
    leave_starters(L, index, promise);
}

bool async_is_running(const Runtime *rt, const Promise *promise) {
    const Activation *activation = rt->activation;
    while (activation && activation->promise != promise) activation = activation->parent;
    return activation != NULL;
}

Promise *async_push_awaited(Runtime *rt, lua_State *L, Promise *promise) {
    lua_State *thread = async_thread(promise);
    if (thread && lua_gettop(thread) && lua_checkstack(thread, 1)) {
        lua_pushvalue(thread, 1);
        lua_xmove(thread, L, 1);
    } else {
        lua_pushnil(L);
    }
    return to_promise(rt, L, -1);
}

Promise *async_push_of_thread(Runtime *rt, lua_State *L, lua_State *thread) {
    if (lua_status(thread) != LUA_YIELD) return NULL;
    push_promise_of_thread(L, thread);
    Promise *promise = to_promise(rt, L, -1);
    if (!promise) lua_pop(L, 1);
    return promise;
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

// For a function that has returned or failed, with `count` values on its coroutine.
ALWAYS_INLINE void finish(Runtime *rt, lua_State *L, const Activation *activation, int status,
                          int count) {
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
    if (status == LUA_OK && !promise->exposed && !rt->watchdog.abort && !promise->is_stopped)
        coroutine_give_back(rt, thread);
    if (UNLIKELY(failed)) push_kept_traceback(L, index);
    end_function(rt, L, index, promise, count + failed);
    if (UNLIKELY(failed)) {
        if (promise->is_stopped)
            report_if_failure(rt, L);
        else
            promise_fail(rt, L, index, promise);
    } else if (UNLIKELY(rt->arrival.is_under_way) && count &&
               arrival_is_refused(rt, L, index, promise, lua_gettop(L) - count + 1)) {
        lua_pop(L, count);
        if (!promise->is_stopped) promise_cancel(rt, L, index, promise);
    } else if (UNLIKELY(promise->is_stopped)) {
        lua_pop(L, count);
    } else {
        promise_resolve(rt, L, index, promise, count);
    }
}

// A function that was stopped while it ran has come to an await, or to its end.
static void notice_stop(Runtime *rt, lua_State *L, Promise *promise) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    stop_plan_await(rt, L, promise);
    if (promise->member) stop_go_on_with(rt, L, promise->member);
}

// `count` arguments are on the coroutine's stack. `is_job` says that the driver resumes it.
ALWAYS_INLINE void resume(Runtime *rt, lua_State *L, Activation *activation, int count,
                          bool is_job) {
    lua_State *thread = activation->thread;
    Promise *promise = activation->promise;
    bool is_unwound = activation->cleaning;
    activation->tracks_callbacks = function_state(promise)->tracks_callbacks;
    activation_enter(rt, activation);
    if (UNLIKELY(needs_attention(rt)) && watchdog_is_due(&rt->watchdog)) watchdog_alert(thread);
    lua_State *from = !is_job && activation->parent && activation->parent->thread ? NULL : L;
    int status = lua_resume(thread, from, count, &count);
    while (UNLIKELY(status == LUA_YIELD && !activation->awaiting)) {
        lua_pop(thread, count);
        lua_sethook(thread, refuse_yield, LUA_MASKRET | LUA_MASKCOUNT, 1);
        status = lua_resume(thread, from, 0, &count);
    }
    activation_leave(rt, activation);
    if (UNLIKELY(rt->observer))
        observer_tell(
            rt, (Note){status == LUA_YIELD ? NOTE_SUSPENDED : NOTE_ENDED, .promise = promise});
    if (status != LUA_YIELD) finish(rt, L, activation, status, count);
    if (UNLIKELY(promise->is_stopped) && !is_unwound) notice_stop(rt, L, promise);
}

// A host may keep the `L` that its main script calls it with. That coroutine is on top.
static void keep_for_host(Runtime *rt, lua_State *L, Promise *promise) {
    promise->exposed = true;
    shelf_push(rt, L, SHELF_MAIN_THREADS);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}

// Pushes the promise of a new async function, and runs that up to its first await. Its `count`
// arguments stay below the promise.
ALWAYS_INLINE Promise *call(Runtime *rt, lua_State *L, int function, int count, CallKind kind) {
    activation_check(rt, L);
    int index = lua_gettop(L) + 1;
    Promise *promise =
        promise_new_in(rt, L, rt->scope, ROLE_ASYNC, SLOT_SECOND, sizeof(FunctionState));
    const Activation *caller = rt->activation;
    *function_state(promise) =
        (FunctionState){.tracks_callbacks = caller && caller->tracks_callbacks};
    promise->is_main = kind == CALL_MAIN || kind == CALL_HOSTS_MAIN;
    promise->fails_group = kind == CALL_IN_GROUP;
    if (UNLIKELY(rt->observer))
        observer_tell(rt, (Note){NOTE_CALLED, .origin = origin_find(rt, L), .L = L,
                                 .promise = promise, .index = function});
    promise->age = ++rt->coroutines.calls;
    lua_State *thread = function_state(promise)->thread = coroutine_take(rt, L);
    if (UNLIKELY(kind == CALL_HOSTS_MAIN)) keep_for_host(rt, L, promise);
    lua_setiuservalue(L, index, SLOT_ROLE);
    if (caller && caller->thread) function_state(caller->promise)->has_started = true;
    if (caller && (caller->thread || rt->has_deferred)) {
        starter_push(rt, L);
        lua_setiuservalue(L, index, SLOT_SECOND);
    }
    if (UNLIKELY(count > FEW_VALUES) &&
        !(lua_checkstack(thread, count + LUA_MINSTACK) && lua_checkstack(L, count + LUA_MINSTACK)))
        luaL_error(L, "stack overflow (too many values for an async function)");
    if (UNLIKELY(promise->scoped)) {
        promise_enlist(rt, L, index, promise);
        if (!promise->member) stop_admit(rt, L, index, promise);
    }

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
    Runtime *rt = runtime_of(L);
    call(rt, L, lua_upvalueindex(2), lua_gettop(L), CALL_PLAIN);
    return UNLIKELY(rt->watchdog.abort) ? await_interrupted_callee(rt, L) : 1;
}

void async_continue(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (UNLIKELY(promise->role != ROLE_ASYNC || promise->is_stopped)) return;
    lua_State *thread = function_state(promise)->thread;
    if (UNLIKELY(lua_status(thread) != LUA_YIELD)) {
        end_function(rt, L, index, promise, 0);
        lua_pushliteral(L,
                        "the coroutine of an async function was closed by hand while it awaited; "
                        "to stop one, run it in a scope and cancel that");
        lua_pushnil(L);
        promise_reject(rt, L, index, promise);
        return;
    }
    Activation activation = {.thread = thread,
                             .from = L,
                             .promise_index = index,
                             .promise = promise,
                             .progress = rt->activation->progress};
    resume(rt, L, &activation, 0, true);
}

// ---- Unwinding ----

// Whether the value on top, which this pops, has the __close of lh_push_deferred_close.
static bool closes_deferred(Runtime *rt, lua_State *thread) {
    int top = lua_gettop(thread) - 1;
    bool matches = false;
    // Looking the key up by name could allocate, which a suspended coroutine must not.
    if (lua_getmetatable(thread, -1)) {
        shelf_push(rt, thread, SHELF_CLOSE);
        lua_rawget(thread, -2);
        matches = lua_tocfunction(thread, -1) == rt->deferred_close;
    }
    lua_settop(thread, top);
    return matches;
}

bool async_may_await_in_close(Runtime *rt, Promise *promise) {
    lua_State *thread = async_thread(promise);
    if (!thread || promise_scope(rt, promise)->loop->root.cancelled) return false;
    if (function_state(promise)->has_defers || !rt->deferred_close)
        return function_state(promise)->has_defers;
    lua_Debug call;
    for (int level = 1; lua_getstack(thread, level, &call); level++) {
        if (level > MOST_SEARCHED_CALLS || !lua_checkstack(thread, 3)) return true;
        for (int i = 1; lua_getlocal(thread, &call, i); i++)
            if (closes_deferred(rt, thread)) return true;
    }
    return false;
}

// Ends a function that need not wait on the way. That is far quicker than unwinding by an error,
// and calls no message handler.
static void close_function(Runtime *rt, lua_State *L, int index, Promise *promise) {
    lua_State *thread = async_thread(promise); // NULL if a script has closed it by hand
    Activation activation = {.from = thread ? thread : L, .promise = promise, .cleaning = true};
    activation_enter(rt, &activation);
    int status = thread ? coroutine_close(thread, L) : LUA_OK;
    activation_leave(rt, &activation);
    if (UNLIKELY(rt->observer)) observer_tell(rt, (Note){NOTE_ENDED, .promise = promise});
    // The function had failed, and was awaiting in a <close> handler.
    bool had_failed = async_push_failure(L, index);
    if (status != LUA_OK) lua_xmove(thread, L, 1);
    end_function(rt, L, index, promise, 0);
    if (status != LUA_OK) {
        // Lua closes a coroutine with no message handler, so only the cancel has a traceback.
        lua_getiuservalue(L, index, SLOT_SCOPE);
        scope_to_cancel_traceback(L);
        if (had_failed) lua_rotate(L, -4, 2);
    }
    if (had_failed) report_if_failure(rt, L);
    if (status != LUA_OK) report_uncaught(rt, L);
}

void async_unwind(Runtime *rt, lua_State *L, int index, Promise *promise) {
    REQUIRE(promise->is_stopped && function_state(promise)->thread);
    int top = lua_gettop(L);
    // The failure of what it awaited came first. That of a clean-up is seen to where it ends.
    Promise *source = async_push_awaited(rt, L, promise);
    if (source) rejection_orphan(rt, L, top + 1, source, rt->scope);
    if (!function_state(promise)->thread) return; // a finalizer has seen to it
    if (UNLIKELY(rt->observer)) observer_tell(rt, (Note){NOTE_UNWINDS, .promise = promise});
    if (async_may_await_in_close(rt, promise)) {
        Activation activation = {.thread = async_thread(promise),
                                 .from = L,
                                 .promise_index = index,
                                 .promise = promise,
                                 .cleaning = true};
        resume(rt, L, &activation, 0, false);
    } else {
        close_function(rt, L, index, promise);
    }
    lua_settop(L, top);
}

void refuse_async_function(lua_State *L, int index) {
    if (lua_tocfunction(L, index) != call_async_function) return;
    lua_pushliteral(L, "this async function was never called, so there is nothing to wait for; "
                       "write fn() for its promise");
    raise_at_script_line(L);
}
