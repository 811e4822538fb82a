// Starts a deferred clean-up, waits for it where that is possible, and passes its error on.
#include "bind/promise/cleanup.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/await.h"
#include "bind/promise/defers.h"
#include "bind/promise/rejections.h"
#include "bind/promise/stop.h"
#include "bind/promise/stop_queue.h"
#include "bind/work/uncaught.h"

// The stack of cleanup_close. RUNNING is the clean-up's promise, once it has started, and ERROR is
// the one that has ended the block.
enum { RUNNING = 1, DEFER, ERROR, FUNCTION };

// ---- The shield ----

// Its upvalues are the runtime and the function.
static int start_late(lua_State *L) {
    lua_settop(L, 0);
    return call_async_function(L);
}

// runtime, defer, function, the promise that must settle first or nil, the async function that will
// wait or nil -> the clean-up's promise. It runs in the shield.
static int start(lua_State *L) {
    enum { DEFERRED = 3, FIRST, OWNER, PROMISE, WATCHER };
    Runtime *rt = lua_touserdata(L, 1);
    Promise *promise;
    if (lua_isnil(L, FIRST)) {
        if (UNLIKELY(rt->observer))
            observer_tell(rt, (Note){NOTE_CLEANS, .promise = lua_touserdata(L, OWNER)});
        promise = async_call(rt, L, DEFERRED, 0, CALL_PLAIN);
    } else {
        promise = promise_new(rt, L, ROLE_THEN_CATCH, SLOT_SECOND);
        shelf_push(rt, L, SHELF_RUNTIME);
        lua_pushvalue(L, DEFERRED);
        lua_pushcclosure(L, start_late, 2);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, PROMISE, SLOT_ROLE);
        lua_setiuservalue(L, PROMISE, SLOT_SECOND);
        promise_subscribe(rt, L, FIRST, lua_touserdata(L, FIRST), PROMISE);
    }
    promise_mark_handled(rt, L, PROMISE, promise);
    if (promise->state != PENDING) return 1;
    Promise *watcher = promise_new(rt, L, ROLE_CLEANUP, SLOT_SECOND);
    lua_pushvalue(L, OWNER);
    lua_setiuservalue(L, WATCHER, SLOT_ROLE);
    lua_pushvalue(L, DEFER);
    lua_setiuservalue(L, WATCHER, SLOT_SECOND);
    promise_enlist(rt, L, WATCHER, watcher);
    promise_subscribe_top(rt, L, PROMISE, promise);
    return 1;
}

// What the function has left running is its owner's from now on, and so is stopped if that is.
// Cannot raise.
static void lift_shield(Runtime *rt, lua_State *L, Scope *shield) {
    if (!shield->is_shield) return;
    if (shield->parent->cancelled) {
        stop_begin(rt, L, shield, (Note){.change = "end"});
    } else {
        shield->is_shield = false;
        scope_remove_unended(rt, shield);
    }
}

// Pops the last two arguments of `start`, and puts the clean-up's promise at RUNNING.
static Promise *start_in_shield(Runtime *rt, lua_State *L) {
    lua_pushcfunction(L, start);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, DEFER);
    lua_pushvalue(L, FUNCTION);
    lua_rotate(L, FUNCTION + 1, -2);
    Scope *shield = scope_new(rt, L);
    shield->is_shield = true;
    shield->shown_as = rt->scope->shown_as;
    scope_ref(rt, L);
    scope_add_unended(shield);
    bool succeeded = scope_call(rt, L, shield, 5, 1);
    Promise *promise = succeeded ? lua_touserdata(L, -1) : NULL;
    // After the grace time, a clean-up runs only as far as its first await.
    if (!promise || promise->state != PENDING || shield->is_expired) lift_shield(rt, L, shield);
    scope_unref(rt, shield);
    if (!promise) raise_failure(L, false);
    lua_replace(L, RUNNING);
    return promise;
}

// Whether the clean-up has an error that nobody has been given. Being cut short is none.
static bool has_failed(const Promise *cleanup) {
    return cleanup->state == REJECTED && !cleanup->seen && !cleanup->is_stopped;
}

void cleanup_react(Runtime *rt, lua_State *L, int index, Promise *promise) {
    Promise *cleanup = lua_touserdata(L, index + 1);
    lua_getiuservalue(L, index, SLOT_ROLE);
    Promise *owner = lua_touserdata(L, -1);
    if (owner) function_state(owner)->wait = WAIT_ORDINARY;
    promise_leave_scope(rt, promise);
    if (has_failed(cleanup) && (!owner || owner->role != ROLE_ASYNC)) {
        promise_take_failure(L, index + 1, cleanup);
        report_uncaught_now(rt, L);
    }
    lift_shield(rt, L, rt->scope);
    // A function that is not stopped has subscribed to the clean-up itself.
    if (owner && owner->is_stopped && owner->member) stop_go_on_with(rt, L, owner->member);
}

// ---- The block that has ended ----

// The block has failed, and so has its clean-up, whose failure is on top. Pops that.
static void add_to_failure_of_block(Runtime *rt, lua_State *L, const Activation *activation) {
    if (!activation || activation->promise->seen) {
        report_uncaught(rt, L);
        return;
    }
    int failure = lua_gettop(L) - 1;
    push_own_promise(L, activation);
    bool is_kept = async_push_failure(L, failure + 2) && lua_rawequal(L, -2, ERROR);
    if (!is_kept)
        lua_pushliteral(L, "an error that a pcall catches has ended a block, whose clean-up");
    lua_pushvalue(L, failure);
    lua_pushvalue(L, failure + 1);
    traceback_add_failure(L);
    if (is_kept)
        async_keep_failure(L, failure + 2);
    else // a pcall keeps no traceback, and the error must not pass in silence
        lua_warning(L, lua_tostring(L, -1), false);
    lua_settop(L, failure - 1);
}

// The block of a stopped function had failed before its clean-up did, so the stop gets that error
// first. From then on, a cancellation unwinds the function.
static void report_failure_of_block(Runtime *rt, lua_State *L, Activation *activation) {
    int index = lua_gettop(L) + 1;
    push_own_promise(L, activation);
    if (!async_push_failure(L, index) || !lua_rawequal(L, -2, ERROR)) {
        lua_pushvalue(L, ERROR);
        lua_pushnil(L);
    }
    async_forget_failure(L, index);
    report_if_failure(rt, L);
    lua_settop(L, index - 1);
    shelf_push(rt, L, SHELF_CANCELLATION);
    lua_replace(L, ERROR);
}

// The clean-up has ended. `activation` is NULL unless the block's async function could wait for it,
// and `has_waited` says whether that did.
static int finish(Runtime *rt, lua_State *L, Activation *activation, bool has_waited) {
    Promise *cleanup = lua_touserdata(L, RUNNING);
    bool must_raise = has_waited && must_unwind(activation);
    defer_unlink(rt, L, DEFER);
    if (has_failed(cleanup)) {
        bool is_stopped = rt->scope->cancelled;
        if (is_stopped && activation && !lua_isnil(L, ERROR) && !activation->promise->seen) {
            report_failure_of_block(rt, L, activation);
            must_raise = true;
        }
        promise_take_failure(L, RUNNING, cleanup);
        if (is_stopped)
            report_uncaught(rt, L);
        else if (lua_isnil(L, ERROR))
            raise_failure(L, true);
        else
            add_to_failure_of_block(rt, L, activation);
    }
    if (must_raise) await_unwind(rt, L, activation, ERROR);
    return 0;
}

static int cleanup_ended(lua_State *L, int status, lua_KContext context) {
    (void)status;
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    return finish(rt, L, await_check(rt, L, FUNCTION, context, cleanup_ended), true);
}

// Starts the clean-up of an async function's block, once the stopped functions that it has started
// have ended. `status` is LUA_YIELD if it has had to wait.
static int begin_cleanup(lua_State *L, int status, lua_KContext context) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    Activation *activation = await_check(rt, L, FUNCTION, context, begin_cleanup);
    FunctionState *state = function_state(activation->promise);
    if (activation->promise->is_stopped && state->unended > 1 && !rt->scope->is_expired) {
        state->wait = WAIT_FOR_STARTED;
        return await_suspend(L, activation, context, begin_cleanup);
    }
    state->wait = WAIT_ORDINARY;
    lua_pushnil(L);
    push_own_promise(L, activation);
    if (start_in_shield(rt, L)->state != PENDING)
        return finish(rt, L, activation, status == LUA_YIELD);
    await_subscribe(rt, L, activation);
    state->wait = WAIT_FOR_CLEANUP;
    return await_suspend(L, activation, context, cleanup_ended);
}

// Starts a clean-up that nothing can wait for. Those of one job still run one at a time, and while
// a script is being interrupted, none can start.
static int detach(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_DETACHED);
    const Promise *last = lua_touserdata(L, -1);
    if (!last || last->state != PENDING || last->extras->scope->loop != current_loop(rt)) {
        lua_pop(L, 1);
        if (rt->watchdog.abort)
            shelf_push(rt, L, SHELF_DONE);
        else
            lua_pushnil(L);
    }
    lua_pushnil(L);
    if (start_in_shield(rt, L)->state != PENDING) return finish(rt, L, NULL, false);
    lua_pushvalue(L, RUNNING);
    shelf_set(rt, L, SHELF_DETACHED);
    call_attention(rt); // the driver forgets it
    return 0;
}

int cleanup_close(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    if (rt->closed) return 0;
    check_self(rt, L, SHELF_DEFER_META, "deferred clean-up", "local _ <close> = defer(fn)");
    lua_settop(L, 2);
    lua_pushnil(L);
    lua_insert(L, RUNNING);
    defer_unlink(rt, L, DEFER);
    if (lua_getiuservalue(L, DEFER, DEFER_FUNCTION) == LUA_TNIL || current_loop(rt)->root.cancelled)
        return 0;
    clear_slot(L, DEFER, DEFER_FUNCTION);

    Activation *activation = own_activation(rt, L);
    bool is_interrupted = interrupt_lets_close(rt, L) && !rt->scope->cancelled;
    if (!activation || !lua_isyieldable(L) || (rt->watchdog.abort && !is_interrupted))
        return detach(rt, L);
    // The defer stays open, for a stop that comes before the clean-up has ended.
    push_own_promise(L, activation);
    defer_link(rt, L, DEFER);
    if (!is_interrupted) return begin_cleanup(L, LUA_OK, 0);
    await_note_interrupt(L, activation);
    push_own_promise(L, activation);
    microjob_add(rt, L, rt->scope, QUEUE_MICROTASKS, ACTION_RESUME, 1, 0);
    return await_suspend(L, activation, 0, begin_cleanup);
}

// ---- A host's __close ----

// Calls its first upvalue with its second.
static int call_with_value(lua_State *L) {
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_call(L, 1, LUA_MULTRET);
    return lua_gettop(L);
}

// value, error. The upvalues are the runtime and the host's function.
static int close_deferred(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    if (rt->closed) return 0;
    lua_settop(L, 2);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, call_with_value, 2);
    // No clean-up can run in a loop that is being cleared away, but the work must still be stopped.
    if (current_loop(rt)->root.cancelled) {
        lua_call(L, 0, 0);
        return 0;
    }
    defer_push_new(rt, L, 3);
    lua_replace(L, 1);
    return cleanup_close(L);
}

void cleanup_wrap_close(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_insert(L, -2);
    lua_pushcclosure(L, close_deferred, 2);
    rt->deferred_close = close_deferred;
}
