// `await`, and the other ways in which an async function suspends: see await.h.
#include "bind/promise/await.h"

#include "bind/base/traceback.h"
#include "bind/base/unwind.h"
#include "bind/promise/arrival.h"
#include "bind/promise/frame_values.h"

#include <string.h>

Activation *await_check(Runtime *rt, lua_State *L, int kept, lua_KContext context,
                        lua_KFunction resumed) {
    Activation *activation = own_activation(rt, L);
    if (activation) return activation;
    lua_settop(L, kept);
    lua_pushliteral(L, "this coroutine belongs to an async function; only the loop can resume it");
    lua_yieldk(L, 1, context, resumed);
    return NULL;
}

// Returns only if the loop has resumed the function, and for no stop.
ALWAYS_INLINE void check_resumed(Runtime *rt, lua_State *L, int kept, lua_KContext context,
                                 lua_KFunction resumed) {
    const Activation *activation = own_activation(rt, L);
    if (LIKELY(activation && !activation->cleaning)) return;
    await_check(rt, L, kept, context, resumed);
    shelf_push(rt, L, SHELF_CANCELLATION);
    unwind_raise(rt, L);
}

// What was awaited stays on the stack of `await`: plain values, whose count is the context...
static int values_awaited(lua_State *L, int status, lua_KContext count) {
    (void)status;
    check_resumed(lua_touserdata(L, lua_upvalueindex(1)), L, (int)count, count, values_awaited);
    return (int)count;
}

// Gives the function on L the values of the fulfilled promise at index 1.
ALWAYS_INLINE int take_values(Runtime *rt, lua_State *L, const Promise *source) {
    if (UNLIKELY(rt->arrival.is_under_way)) arrival_note_receiver(rt, L, rt->activation);
    return promise_take_values(L, 1, source);
}

// ... or a promise, which is the context.
static int promise_awaited(lua_State *L, int status, lua_KContext context) {
    (void)status;
    Promise *source = (Promise *)context;
    check_resumed(promise_runtime(source), L, 1, context, promise_awaited);
    if (LIKELY(source->state == FULFILLED)) return take_values(promise_runtime(source), L, source);
    promise_take_failure(L, 1, source);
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

// Raises the error of an await that cannot suspend, with the remedy for where it stands.
static int refuse_await(const Runtime *rt, lua_State *L) {
    if (rt->activation && rt->activation->cleaning)
        return luaL_error(L, "clean-up after a cancel cannot await; write such clean-up as "
                             "local _ <close> = loophost.defer(function() ... end)");
    const char *name = lua_isyieldable(L) ? "" : blocking_call(L);
    if (strcmp(name, "new") == 0 || strcmp(name, "try") == 0)
        return luaL_error(L,
                          "cannot await in the function given to Promise.%s; an async function "
                          "makes the promise itself: async(function() ... end)()",
                          name);
    if (!*name)
        return luaL_error(
            L, "cannot await in a plain coroutine; in a generator, yield the promise and await it "
               "outside, or send to a loophost.channel(); else write async(function() ... end) in "
               "place of coroutine.wrap or coroutine.create");
    if (!own_activation(rt, L))
        return luaL_error(L, "cannot await outside an async function; wrap the function: "
                             "async(function() ... end)");
    if (strcmp(name, "require") == 0)
        return luaL_error(L, "a module cannot await while require loads it; return a promise or "
                             "an async function from the module, and await that");
    if (strcmp(name, "run") == 0 || strcmp(name, "unscoped") == 0)
        return luaL_error(L,
                          "cannot await across the C call '%s'; wrap the function that you "
                          "give it: async(function() ... end)",
                          name);
    return luaL_error(L, "cannot await across the C call '%s'; await the values before that call",
                      name);
}

// Whether the function runs as a job, in a scope whose next job need not pass through the driver.
ALWAYS_INLINE bool may_go_on(const Runtime *rt, const Activation *activation) {
    if (UNLIKELY(activation->promise->scoped) && !scope_allows_shortcuts(rt->scope)) return false;
    return activation->progress && !activation->progress->loop->schedule.profile.await_wraps;
}

// Whether the function's continuation would be the very next job, so that it need not yield.
ALWAYS_INLINE bool goes_on_at_once(Runtime *rt, const Activation *activation) {
    return may_go_on(rt, activation) && claim_microtask(rt, activation->progress);
}

ALWAYS_INLINE int wait_for(Runtime *rt, lua_State *L, Activation *activation, Promise *source) {
    push_own_promise(L, activation);
    promise_subscribe_top(rt, L, 1, source);
    return await_suspend(L, activation, (lua_KContext)source, promise_awaited);
}

// Suspends for the promise at index 1. Node 10 wraps it in another first, which takes two more
// microtasks.
ALWAYS_INLINE int await_promise(Runtime *rt, lua_State *L, Activation *activation,
                                Promise *source) {
    activation->promise->origin = origin_here(rt, L);
    if (UNLIKELY(current_loop(rt)->schedule.profile.await_wraps)) {
        int count = lua_gettop(L);
        source = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
        lua_insert(L, 1);
        promise_resolve(rt, L, 1, source, count);
    }
    return wait_for(rt, L, activation, source);
}

// The thenable is the first value, and its method is on top.
static int await_thenable(Runtime *rt, lua_State *L, Activation *activation) {
    int method = lua_gettop(L);
    Origin origin = activation->promise->origin = origin_here(rt, L);
    Promise *source = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    source->origin = origin;
    promise_follow(rt, L, method + 1, source, 1, method);
    lua_copy(L, -1, 1);
    lua_settop(L, 1);
    return wait_for(rt, L, activation, source);
}

// Suspends for what is no promise: a thenable, or values that come back one microtask later.
ALWAYS_INLINE int await_values(Runtime *rt, lua_State *L, Activation *activation) {
    int type = lua_type(L, 1);
    if ((type == LUA_TTABLE || type == LUA_TUSERDATA) && push_then_method(rt, L, 1))
        return await_thenable(rt, L, activation);
    if (UNLIKELY(type == LUA_TFUNCTION)) refuse_async_function(L, 1);
    int count = lua_gettop(L);
    if (goes_on_at_once(rt, activation)) return count;
    Origin origin = origin_here(rt, L);
    push_own_promise(L, activation);
    microjob_add(rt, L, rt->scope, QUEUE_MICROTASKS, ACTION_RESUME, 1, origin);
    return await_suspend(L, activation, count, values_awaited);
}

int await_value(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Activation *activation = own_activation(rt, L);
    if (UNLIKELY(!activation || activation->cleaning || !lua_isyieldable(L)))
        return refuse_await(rt, L);
    Promise *source = to_promise(rt, L, 1);
    if (!source) return await_values(rt, L, activation);
    if (UNLIKELY(source->asks) && source->state == PENDING && may_go_on(rt, activation))
        arrival_serve_if_next(rt, L, activation->progress, source);
    if (source->state == FULFILLED && goes_on_at_once(rt, activation))
        return take_values(rt, L, source);
    return await_promise(rt, L, activation, source);
}

void await_subscribe(Runtime *rt, lua_State *L, const Activation *activation) {
    if (activation->promise->is_stopped) return;
    activation->promise->origin = origin_here(rt, L);
    push_own_promise(L, activation);
    promise_subscribe_top(rt, L, 1, lua_touserdata(L, 1));
}

void await_note_interrupt(lua_State *L, const Activation *activation) {
    activation->promise->seen = true;
    push_own_promise(L, activation);
    async_forget_failure(L, lua_gettop(L));
    lua_pop(L, 1);
}

void await_unwind(Runtime *rt, lua_State *L, Activation *activation, int error) {
    activation->cleaning = activation->promise->is_stopped;
    if (!activation->cleaning) {
        push_abort_message(rt, L, ABORT_INTERRUPT);
    } else if (activation->promise->seen || !error || lua_isnil(L, error)) {
        activation->promise->seen = false; // the stop takes the interrupt's place
        shelf_push(rt, L, SHELF_CANCELLATION);
    } else {
        lua_pushvalue(L, error);
    }
    unwind_raise(rt, L);
}

static int callee_ended(lua_State *L, int status, lua_KContext context) {
    (void)status;
    Runtime *rt = promise_runtime(lua_touserdata(L, 1));
    await_unwind(rt, L, await_check(rt, L, 1, context, callee_ended), 0);
}

int await_interrupted_callee(Runtime *rt, lua_State *L) {
    const Promise *callee = lua_touserdata(L, -1);
    if (callee->state != PENDING || !callee->seen || !interrupt_lets_close(rt, L) ||
        !lua_isyieldable(L) || rt->scope->cancelled)
        return 1;
    lua_insert(L, 1);
    await_note_interrupt(L, rt->activation);
    await_subscribe(rt, L, rt->activation);
    return await_suspend(L, rt->activation, 0, callee_ended);
}
