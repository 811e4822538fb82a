#include "bind/async.h"

#include "bind/arguments.h"
#include "bind/drive.h"
#include "bind/failure.h"
#include "bind/scope.h"
#include "bind/traceback.h"
#include "bind/watchdog.h"

#include <string.h>

#define MOST_SPARE_THREADS 256
#define FEW_VALUES 8 // fit on any stack

// Lua's own guard counts three C calls for each async call, and would stop at 66. So a nested call
// starts that count anew, and these two limits protect the C stack instead.
#define MOST_FRAMES 195
#define MOST_STACK_BYTES (512 * 1024)

// Its address follows the error when a function has failed.
static const char failed_mark;

void frame_check(const Runtime *rt, lua_State *L) {
    const Frame *frame = rt->frame;
    if (!frame) return;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), base = frame->stack_base;
    if (LIKELY(frame->depth < MOST_FRAMES &&
               (here < base ? base - here : here - base) < MOST_STACK_BYTES))
        return;
    luaL_error(L,
               "async calls nest too deeply (about 190 at most before the first of them awaits); "
               "write await() at the top of the function, so that it goes on from the queue");
}

bool is_main_script(const Runtime *rt) {
    // A timer that started the script may have refreshed itself, and must not run inside itself.
    for (const Frame *frame = rt->frame; frame; frame = frame->parent) {
        const Drive *drive = frame->drive;
        if (!drive || !drive->task || drive->loop != current_loop(rt)) continue;
        TaskKind kind = task_of(rt, drive->task)->kind;
        if (kind == TASK_TIMEOUT || kind == TASK_INTERVAL) return false;
    }
    return rt->frame && rt->frame->thread && rt->frame->promise->is_main;
}

static Frame *own_frame(const Runtime *rt, const lua_State *L) {
    Frame *frame = rt ? rt->frame : NULL;
    return frame && frame->thread == L ? frame : NULL;
}

// The failure is kept in the promise, as a <close> handler may await while the error unwinds. A
// promise that a cancel has settled keeps only the trace.
static int keep_trace(lua_State *L) {
    const Frame *frame = own_frame(runtime_push(L), L);
    if (frame) {
        lua_pushvalue(L, 1);
        trace_push_raised(L);
        lua_pushvalue(L, -1);
        lua_insert(L, 2);
        pack_values(L, 2);
        bool is_pending = frame->promise->state == PENDING;
        if (!is_pending) lua_settop(L, 2);
        lua_xmove(L, frame->from, 1);
        lua_setiuservalue(frame->from, frame->promise_index, is_pending ? SLOT_ROLE : SLOT_TRACE);
    }
    lua_settop(L, 1);
    return 1;
}

// Pushes the trace that keep_trace has kept.
static void push_kept_trace(lua_State *L, int index, const Promise *promise) {
    if (promise->state != PENDING) {
        lua_getiuservalue(L, index, SLOT_TRACE);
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

// keep_trace, function, arguments. Under a pcall, an error unwinds and closes <close> variables.
static int body(lua_State *L) {
    return body_finished(L, lua_pcallk(L, lua_gettop(L) - 2, LUA_MULTRET, 1, 0, body_finished), 0);
}

static void copy_hook(lua_State *from, lua_State *to) {
    lua_sethook(to, lua_gethook(from), lua_gethookmask(from), lua_gethookcount(from));
}

// Pushes a coroutine that has not started.
static lua_State *take_thread(Runtime *rt, lua_State *L) {
    if (!rt->spare_thread_count) {
        lua_State *fresh = lua_newthread(L);
        if (UNLIKELY(rt->watchdog)) watchdog_alert(fresh); // or short ones would never be checked
        return fresh;
    }
    rt->spare_thread_count--;
    lua_xmove(rt->spare_threads, L, 1);
    lua_State *thread = lua_tothread(L, -1);
    if (UNLIKELY(lua_gethook(thread) != lua_gethook(L))) copy_hook(L, thread);
    return thread;
}

static int coroutine_running(lua_State *L) {
    const Runtime *rt = runtime_push(L);
    Frame *frame = own_frame(rt, L);
    if (frame && !rt->closed) frame->promise->exposed = true;
    lua_pushboolean(L, lua_pushthread(L));
    return 2;
}

static void end_function(lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    clear_slot(L, index, SLOT_SECOND);
}

static int close_thread(lua_State *thread, lua_State *from) {
#if LUA_VERSION_RELEASE_NUM >= 50406
    return lua_closethread(thread, from);
#elif LUA_VERSION_RELEASE_NUM == 50405
    return lua_resetthread(thread, from);
#else
    (void)from;
    return lua_resetthread(thread);
#endif
}

void async_cancel(Runtime *rt, lua_State *L, int index, Promise *promise) {
    lua_State *thread = async_thread(promise);
    if (thread) {
        int top = lua_gettop(L);
        promise->role = ROLE_NONE;
        Frame frame = {.from = thread, .cleaning = true};
        frame_enter(rt, &frame);
        int status = close_thread(thread, L);
        rt->frame = frame.parent;
        if (status != LUA_OK) {
            lua_xmove(thread, L, 1);
            // Lua closes a coroutine with no message handler, so only the cancel has a trace.
            lua_getiuservalue(L, index, SLOT_SCOPE);
            scope_to_cancel_trace(L);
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
    copy_hook(rt->frame->from, L);
    watchdog_check(rt, L); // setting the hook has started its count anew
    luaL_error(L,
               "coroutine.yield cannot suspend an async function; write await(promise), or yield "
               "from a coroutine of your own");
}

// `is_last` is as for promise_resolve_last.
ALWAYS_INLINE Promise *finish(Runtime *rt, lua_State *L, const Frame *frame, int status, int count,
                              bool is_last) {
    lua_State *thread = frame->thread;
    Promise *promise = frame->promise;
    int index = frame->promise_index;
    bool failed = status != LUA_OK || (count == 2 && lua_touserdata(thread, -1) == &failed_mark);
    if (UNLIKELY(failed)) {
        if (status == LUA_OK) lua_pop(thread, 1);
        count = 1;
    }
    if (UNLIKELY(count > 1)) luaL_checkstack(L, count + LUA_MINSTACK, "too many results");
    lua_xmove(thread, L, count); // which also makes room on its stack
    // A script that has seen a coroutine may close it later, so only the unseen are used again.
    if (status == LUA_OK && !promise->exposed && !rt->abort &&
        rt->spare_thread_count < MOST_SPARE_THREADS) {
        lua_pushthread(thread);
        lua_xmove(thread, rt->spare_threads, 1);
        rt->spare_thread_count++;
    }
    end_function(L, index, promise);
    if (UNLIKELY(failed)) {
        push_kept_trace(L, index, promise);
        promise_fail(rt, L, index, promise);
    } else if (is_last) {
        return promise_resolve_last(rt, L, index, promise, count);
    } else {
        promise_resolve(rt, L, index, promise, count);
    }
    return NULL;
}

// `count` arguments are on the coroutine's stack.
ALWAYS_INLINE Promise *resume(Runtime *rt, lua_State *L, Frame *frame, int count, bool is_last) {
    lua_State *thread = frame->thread;
    frame_enter(rt, frame);
    if (UNLIKELY(needs_attention(rt)) && (rt->abort || atomic_load(&rt->interrupted)))
        watchdog_alert(thread);
    lua_State *from = !is_last && frame->parent && frame->parent->thread ? NULL : L;
    int status = lua_resume(thread, from, count, &count);
    while (UNLIKELY(status == LUA_YIELD && !frame->awaiting)) {
        lua_pop(thread, count);
        lua_sethook(thread, refuse_yield, LUA_MASKRET | LUA_MASKCOUNT, 1);
        status = lua_resume(thread, from, 0, &count);
    }
    rt->frame = frame->parent;
    if (status != LUA_YIELD) return finish(rt, L, frame, status, count, is_last);
    if (UNLIKELY(frame->cleaning)) async_cancel(rt, L, frame->promise_index, frame->promise);
    return NULL;
}

ALWAYS_INLINE Promise *call(Runtime *rt, lua_State *L, int function, int count, bool is_main) {
    frame_check(rt, L);
    int index = lua_gettop(L) + 1;
    Promise *promise = promise_new(rt, L, ROLE_ASYNC, SLOT_SECOND);
    promise->is_main = is_main;
    lua_State *thread = role_extra(promise)->thread = take_thread(rt, L);
    lua_setiuservalue(L, index, SLOT_SECOND);
    if (UNLIKELY(promise->scoped)) promise_enlist(rt, L, index, promise);
    if (UNLIKELY(count > FEW_VALUES) &&
        !(lua_checkstack(thread, count + LUA_MINSTACK) && lua_checkstack(L, count + LUA_MINSTACK)))
        luaL_error(L, "stack overflow (too many values for an async function)");

    lua_pushcfunction(thread, body);
    lua_pushcfunction(thread, keep_trace);
    lua_pushvalue(L, function);
    for (int i = count; i > 0; i--) lua_pushvalue(L, index - i);
    lua_xmove(L, thread, count + 1);
    Frame frame = {.thread = thread, .from = L, .promise_index = index, .promise = promise};
    resume(rt, L, &frame, count + 2, false);
    return promise;
}

Promise *async_call(Runtime *rt, lua_State *L, int function, int count, bool is_main) {
    Promise *promise = call(rt, L, function, count, is_main);
    lua_copy(L, -1, -count - 1);
    lua_pop(L, count);
    return promise;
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
    Frame frame = {.thread = thread,
                   .from = L,
                   .promise_index = index,
                   .promise = promise,
                   .drive = rt->frame->drive};
    return resume(rt, L, &frame, 0, true);
}

// A script has resumed the coroutine by hand. It waits on, with its first `kept` values.
static int wait_on(lua_State *L, int kept, lua_KContext context, lua_KFunction resumed) {
    lua_settop(L, kept);
    lua_pushliteral(L, "this coroutine belongs to an async function; only the loop can resume it");
    return lua_yieldk(L, 1, context, resumed);
}

// What was awaited stays on the stack of `await`: plain values, whose count is the context...
static int values_awaited(lua_State *L, int status, lua_KContext count) {
    (void)status;
    if (UNLIKELY(!own_frame(lua_touserdata(L, lua_upvalueindex(1)), L)))
        return wait_on(L, (int)count, count, values_awaited);
    return (int)count;
}

// ... or a promise, which is the context.
static int promise_awaited(lua_State *L, int status, lua_KContext context) {
    (void)status;
    const Promise *source = (const Promise *)context;
    if (UNLIKELY(!own_frame(promise_runtime(source), L)))
        return wait_on(L, 1, context, promise_awaited);
    if (LIKELY(source->state == FULFILLED)) return promise_push_values(L, 1, source);
    promise_push_failure(L, 1);
    raise_failure(L, true);
}

// The name of the C function that stands between this await and its async function.
static const char *blocking_call(lua_State *L) {
    lua_Debug call;
    for (int level = 1; lua_getstack(L, level, &call); level++) {
        lua_getinfo(L, "Sn", &call);
        bool can_yield = call.name && (!strcmp(call.name, "pcall") || !strcmp(call.name, "xpcall"));
        if (*call.what == 'C' && call.name && !can_yield) return call.name;
    }
    return "?";
}

static int refuse_await(const Runtime *rt, lua_State *L) {
    const Frame *frame = rt->frame;
    if (frame && frame->cleaning)
        return luaL_error(L, "clean-up after a cancel cannot await; start such work with "
                             "loophost.unscoped(async(function() ... end))");
    if (own_frame(rt, L)) {
        const char *name = blocking_call(L);
        if (strcmp(name, "require") == 0)
            return luaL_error(L,
                              "a module cannot await while require loads it; return a promise or "
                              "an async function from the module, and await that");
        if (strcmp(name, "run") == 0 || strcmp(name, "unscoped") == 0)
            return luaL_error(L,
                              "cannot await across the C call '%s'; wrap the function that you "
                              "give it: async(function() ... end)",
                              name);
        return luaL_error(
            L, "cannot await across the C call '%s'; await the values before that call", name);
    }
    if (lua_isyieldable(L))
        return luaL_error(L,
                          "cannot await in a plain coroutine; write async(function() ... end) in "
                          "place of coroutine.wrap or coroutine.create");
    return luaL_error(L, "cannot await outside an async function; wrap the function: "
                         "async(function() ... end)");
}

// Whether the function's continuation would be the very next job, so that it need not yield.
ALWAYS_INLINE bool goes_on_at_once(Runtime *rt, const Frame *frame) {
    if (UNLIKELY(frame->promise->scoped) && !scope_is_active(rt->scope)) return false;
    return frame->drive && !frame->drive->loop->schedule.profile.await_wraps &&
           drive_claim_microtask(rt, frame->drive);
}

static inline void push_own_promise(lua_State *L, const Frame *frame) {
    lua_pushvalue(frame->from, frame->promise_index);
    lua_xmove(frame->from, L, 1);
}

ALWAYS_INLINE int suspend(Runtime *rt, lua_State *L, Frame *frame, lua_KContext context,
                          lua_KFunction resumed) {
    frame->awaiting = true;
    frame->cleaning = frame->promise->scoped && scope_is_cancelled(rt->scope);
    return lua_yieldk(L, 0, context, resumed);
}

ALWAYS_INLINE int wait_for(Runtime *rt, lua_State *L, Frame *frame, Promise *source) {
    push_own_promise(L, frame);
    promise_subscribe_top(rt, L, 1, source);
    return suspend(rt, L, frame, (lua_KContext)source, promise_awaited);
}

ALWAYS_INLINE int await_promise(Runtime *rt, lua_State *L, Frame *frame, Promise *source) {
    frame->promise->origin = origin_here(rt, L);
    if (UNLIKELY(current_loop(rt)->schedule.profile.await_wraps)) {
        int count = lua_gettop(L);
        source = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
        lua_insert(L, 1);
        promise_resolve(rt, L, 1, source, count);
    }
    return wait_for(rt, L, frame, source);
}

// The thenable is the first value, and its method is on top.
static int await_thenable(Runtime *rt, lua_State *L, Frame *frame) {
    int method = lua_gettop(L);
    Origin origin = frame->promise->origin = origin_here(rt, L);
    Promise *source = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    source->origin = origin;
    promise_follow(rt, L, method + 1, source, 1, method);
    lua_copy(L, -1, 1);
    lua_settop(L, 1);
    return wait_for(rt, L, frame, source);
}

ALWAYS_INLINE int await_values(Runtime *rt, lua_State *L, Frame *frame) {
    int type = lua_type(L, 1);
    if ((type == LUA_TTABLE || type == LUA_TUSERDATA) && push_then_method(rt, L, 1))
        return await_thenable(rt, L, frame);
    int count = lua_gettop(L);
    if (goes_on_at_once(rt, frame)) return count;
    Origin origin = origin_here(rt, L);
    push_own_promise(L, frame);
    job_add(rt, L, rt->scope, QUEUE_MICROTASKS, ACTION_RESUME, 1, origin);
    return suspend(rt, L, frame, count, values_awaited);
}

static int await(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Frame *frame = own_frame(rt, L);
    if (UNLIKELY(!frame || !lua_isyieldable(L))) return refuse_await(rt, L);
    Promise *source = to_promise(rt, L, 1);
    if (!source) return await_values(rt, L, frame);
    if (source->state == FULFILLED && goes_on_at_once(rt, frame))
        return promise_push_values(L, 1, source);
    return await_promise(rt, L, frame, source);
}

static int call_async_function(lua_State *L) {
    call(runtime_of(L), L, lua_upvalueindex(2), lua_gettop(L), false);
    return 1;
}

static int async(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "async(function() ... end)");
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, call_async_function, 2);
    return 1;
}

void async_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"async", async}, {"await", await}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
    rt->spare_threads = store_new(rt, L, MOST_SPARE_THREADS);

    // Scripts get the same results from this coroutine.running, and we learn what they have seen.
    int top = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, "coroutine") == LUA_TTABLE &&
        lua_getfield(L, -1, "running") == LUA_TFUNCTION && lua_iscfunction(L, -1)) {
        lua_pushcfunction(L, coroutine_running);
        lua_setfield(L, -3, "running");
    }
    lua_settop(L, top);
}
