#include "bind/promise/async.h"

#include "bind/base/traceback.h"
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

// The failure is kept in the promise, as a <close> handler may await while the error unwinds. A
// promise that a cancel has settled keeps only the traceback.
static int keep_traceback(lua_State *L) {
    const Activation *activation = own_activation(runtime_push(L), L);
    if (activation) {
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

static int body_finished(lua_State *L, int status, lua_KContext context) {
    (void)context;
    if (UNLIKELY(status > LUA_YIELD)) lua_pushlightuserdata(L, (void *)&failed_mark);
    return lua_gettop(L) - 1;
}

// keep_traceback, function, arguments. Under a pcall, an error unwinds and closes <close>
// variables.
static int body(lua_State *L) {
    return body_finished(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 0, body_finished), 0);
}

static void end_function(lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    clear_slot(L, index, SLOT_SECOND);
}

void async_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    lua_State *thread = async_thread(promise);
    if (thread) {
        int top = lua_gettop(L);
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
        // The function had failed, and was awaiting in a <close> handler.
        if (promise->state == PENDING && lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TUSERDATA) {
            unpack_values(L);
            promise_fail(rt, L, index, promise);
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
    if (status == LUA_OK && !promise->exposed && !rt->watchdog.abort)
        coroutine_give_back(&rt->coroutines, thread);
    end_function(L, index, promise);
    if (UNLIKELY(failed)) {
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
    if (UNLIKELY(needs_attention(rt)) &&
        (rt->watchdog.abort || atomic_load(&rt->watchdog.interrupted)))
        watchdog_alert(thread);
    lua_State *from = !is_last && activation->parent && activation->parent->thread ? NULL : L;
    int status = lua_resume(thread, from, count, &count);
    while (UNLIKELY(status == LUA_YIELD && !activation->awaiting)) {
        lua_pop(thread, count);
        lua_sethook(thread, refuse_yield, LUA_MASKRET | LUA_MASKCOUNT, 1);
        status = lua_resume(thread, from, 0, &count);
    }
    activation_leave(rt, activation);
    if (status != LUA_YIELD) return finish(rt, L, activation, status, count, is_last);
    if (UNLIKELY(activation->cleaning))
        async_cancel(rt, L, activation->promise_index, activation->promise);
    return NULL;
}

ALWAYS_INLINE Promise *call(Runtime *rt, lua_State *L, int function, int count, bool is_main) {
    activation_check(rt, L);
    int index = lua_gettop(L) + 1;
    Promise *promise = promise_new(rt, L, ROLE_ASYNC, SLOT_SECOND);
    promise->is_main = is_main;
    lua_State *thread = role_extra(promise)->thread = coroutine_take(rt, L);
    lua_setiuservalue(L, index, SLOT_SECOND);
    if (UNLIKELY(promise->scoped)) promise_enlist(rt, L, index, promise);
    if (UNLIKELY(count > FEW_VALUES) &&
        !(lua_checkstack(thread, count + LUA_MINSTACK) && lua_checkstack(L, count + LUA_MINSTACK)))
        luaL_error(L, "stack overflow (too many values for an async function)");

    lua_pushcfunction(thread, body);
    lua_pushcfunction(thread, keep_traceback);
    lua_pushvalue(L, function);
    for (int i = count; i > 0; i--) lua_pushvalue(L, index - i);
    lua_xmove(L, thread, count + 1);
    Activation activation = {
        .thread = thread, .from = L, .promise_index = index, .promise = promise};
    resume(rt, L, &activation, count + 2, false);
    return promise;
}

Promise *async_call(Runtime *rt, lua_State *L, int function, int count, bool is_main) {
    Promise *promise = call(rt, L, function, count, is_main);
    lua_copy(L, -1, -count - 1);
    lua_pop(L, count);
    return promise;
}

int call_async_function(lua_State *L) {
    call(runtime_of(L), L, lua_upvalueindex(2), lua_gettop(L), false);
    return 1;
}

Promise *async_continue(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (UNLIKELY(promise->role != ROLE_ASYNC || promise->state != PENDING)) return NULL;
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
    return resume(rt, L, &activation, 0, true);
}
