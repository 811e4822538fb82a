#include "bind/promise/cancel.h"

#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/doom.h"
#include "bind/promise/rejections.h"
#include "bind/promise/requests.h"
#include "bind/work/callbacks.h"
#include "bind/work/handlers.h"
#include "bind/work/pause.h"
#include "bind/work/uncaught.h"

static void run_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    if (current_loop(rt)->ran_out) return;
    lua_getiuservalue(L, index, SLOT_ROLE);
    if (!call_guarded(rt, L, 0, 0)) report_uncaught(rt, L);
}

void scope_keep_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_enlist(rt, L, index, promise);
    if (promise->member)
        scope_move_first(rt, promise->member, LIST_WORK);
    else
        run_finally(rt, L, index, promise); // cancelled already
}

void hold_cancel(Runtime *rt, lua_State *L, TaskRef hold) {
    Task *task = task_of(rt, hold);
    Native *native = task->data;
    task->data = NULL;
    task_push(rt, L, hold);
    Promise *promise = to_promise(rt, L, -1);
    if (promise) promise->role = ROLE_NONE;
    task_drop(rt, hold);
    native_run(rt, L, native, 0, true);
    if (promise) promise_cancel(rt, L, lua_gettop(L), promise);
    lua_pop(L, 1);
}

static void run_cancel_handlers(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    promise->locked = true;
    lua_getiuservalue(L, index, SLOT_ROLE);
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, -1); i > 0; i--) {
        lua_rawgeti(L, -1, i);
        if (!call_guarded(rt, L, 0, 0)) report_uncaught(rt, L);
    }
}

void promise_withdraw(Runtime *rt, lua_State *L, int index, Promise *promise) {
    int top = lua_gettop(L);
    switch ((Role)promise->role) {
    case ROLE_FINALLY: run_finally(rt, L, index, promise); break;
    case ROLE_CANCELLABLE: run_cancel_handlers(rt, L, index, promise); break;
    case ROLE_IN_LINE:
    case ROLE_UNWRAP: request_retract(rt, L, index, promise); break;
    case ROLE_REPLAY:
        lua_getiuservalue(L, index, SLOT_ROLE);
        rejection_orphan(rt, L, top + 1, lua_touserdata(L, -1));
        break;
    case ROLE_GROUP: // its first failure has not reached anybody
        promise->role = ROLE_NONE;
        if (lua_getiuservalue(L, index, SLOT_ROLE) == LUA_TNIL) break;
        unpack_values(L);
        if (!is_loop_refusal(rt, L, -2)) report_uncaught(rt, L);
        break;
    default: break;
    }
    lua_settop(L, top);
    async_cancel(rt, L, index, promise);
}

void microjob_abandon(Runtime *rt, lua_State *L, Action action, int first) {
    if (action != ACTION_REACT && action != ACTION_RESUME) return;
    Promise *waiter = lua_touserdata(L, first);
    if (action == ACTION_REACT)
        lua_pushvalue(L, first + 1);
    else
        async_push_awaited(rt, L, waiter);
    Promise *source = to_promise(rt, L, -1);
    if (source) promise_orphan(rt, L, lua_gettop(L), source);
    lua_pop(L, 1);
}

static void cancel_member(Runtime *rt, lua_State *L, TaskRef member) {
    task_push(rt, L, member);
    Promise *promise = lua_touserdata(L, -1);
    promise->member = 0;
    member_drop(rt, member);
    promise_withdraw(rt, L, lua_gettop(L), promise);
    lua_pop(L, 1);
}

static void mark_cancelled(Runtime *rt, Scope *scope) {
    scope->cancelled = true;
    scope->is_shield = false;
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        Scope *child = anchored_scope(rt, ref);
        if (scope->loop->root.cancelled || !(child->cancelled || child->is_shield))
            mark_cancelled(rt, child);
    }
}

// ---- Dropping what need not wait ----

static void drop_task(Runtime *rt, lua_State *L, TaskRef ref) {
    Action action = task_of(rt, ref)->action;
    if (action != ACTION_REACT && action != ACTION_RESUME) {
        task_drop(rt, ref);
        return;
    }
    int first = lua_gettop(L) + 1;
    task_push(rt, L, ref);
    task_drop(rt, ref);
    microjob_abandon(rt, L, action, first);
    lua_settop(L, first - 1);
}

static void cancel_loan(Runtime *rt, lua_State *L, TaskRef loan) {
    task_push(rt, L, loan);
    loan_give_back(rt, L, lua_gettop(L), lua_touserdata(L, -1));
    lua_pop(L, 1);
}

static void drop_timers(Runtime *rt, const Scope *scope) {
    for (TaskRef ref = scope->lists[LIST_TIMERS].last, older; ref; ref = older) {
        older = task_extra(&rt->tasks, ref)->prev;
        if (task_of(rt, ref)->action != ACTION_ALARM) task_drop(rt, ref);
    }
}

static bool has_doomed(const Runtime *rt, const Scope *scope) {
    for (TaskRef ref = scope->lists[LIST_WORK].first; ref; ref = task_after(rt, ref))
        if (member_promise(rt, ref) && member_promise(rt, ref)->doomed) return true;
    return false;
}

static void sweep(Runtime *rt, lua_State *L, Scope *scope);

// The reference keeps the child in the list, whatever its clean-up does to the others.
static void sweep_children(Runtime *rt, lua_State *L, Scope *scope) {
    for (TaskRef ref = scope->lists[LIST_CHILDREN].last; ref;) {
        Scope *child = anchored_scope(rt, ref);
        scope_ref_idly(child);
        if (child->cancelled) sweep(rt, L, child);
        scope_enter(rt, scope);
        scope->lingers |= child->lingers || child->is_shield;
        ref = task_extra(&rt->tasks, ref)->prev;
        scope_unref_idle(rt, child);
    }
}

// As a stack unwinds, the inner scopes go first, and then the newest work: an async function is
// closed before the one that called it. The `finally` handlers were put at the front, so they come
// last, the oldest first. Clean-up may clear any task, so the list is read anew each time.
static void sweep(Runtime *rt, lua_State *L, Scope *scope) {
    scope_enter(rt, scope);
    bool may_wait = !scope->loop->root.cancelled;
    if (scope->is_swept && may_wait) return;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    scope->is_swept = true;
    scope_push(rt, L, scope);
    listeners_cancel(L, lua_gettop(L));
    lua_pop(L, 1);
    drop_timers(rt, scope);
    sweep_children(rt, L, scope);
    scope->lingers = may_wait && (scope->lingers || (rt->has_deferred && has_doomed(rt, scope)));
    for (ScopeList list = LIST_WORK; list <= (may_wait ? LIST_WORK : LIST_KEPT); list++) {
        for (TaskRef ref; (ref = scope->lists[list].last);) {
            TaskKind kind = task_of(rt, ref)->kind;
            if (kind == TASK_MEMBER && scope->lingers && member_promise(rt, ref)->doomed)
                scope_move_first(rt, ref, LIST_POSTPONED);
            else if (kind == TASK_MEMBER)
                cancel_member(rt, L, ref);
            else if (kind == TASK_HOLD && scope->lingers && !hold_has_promise(rt, ref))
                scope_move_first(rt, ref, LIST_KEPT);
            else if (kind == TASK_HOLD)
                hold_cancel(rt, L, ref);
            else if (kind == TASK_LOAN)
                cancel_loan(rt, L, ref);
            else
                drop_task(rt, L, ref);
        }
    }
    if (may_wait && rt->has_deferred && scope_holds_work_up(scope)) scope_let_run(rt, L, scope);
}

// ---- Unwinding the rest ----

// An inner scope that has ended stays in the list until its microtasks have been dropped. Past this
// many, a cancel lets that happen before it goes on.
#define MOST_PASSED 64

// What a search of the inner scopes has met before the newest one that lingers.
typedef struct Passed {
    size_t ended, shields;
    bool must_wait; // for a clean-up that began after the cancel, or for very many
} Passed;

static Scope *newest_lingering(const Runtime *rt, const Scope *scope, Passed *passed) {
    *passed = (Passed){0};
    for (TaskRef ref = scope->lists[LIST_CHILDREN].last; ref && !passed->must_wait;
         ref = task_extra(&rt->tasks, ref)->prev) {
        Scope *child = anchored_scope(rt, ref);
        if (child->lingers) return child;
        ++*(child->is_shield ? &passed->shields : &passed->ended);
        passed->must_wait = (child->is_shield && child->is_late) || passed->shields > MOST_PASSED;
    }
    return NULL;
}

Scope *awaited_shield(Runtime *rt, lua_State *L, Promise *function) {
    const Promise *awaited = async_push_awaited(rt, L, function);
    lua_pop(L, 1);
    Scope *scope = awaited ? promise_scope(rt, awaited) : NULL;
    // A lack of memory can leave one that has no work, and was never lifted.
    return scope && scope->is_shield && scope->anchor ? scope : NULL;
}

void scope_list_shields(Runtime *rt, lua_State *L, const Scope *scope, int list) {
    Passed passed;
    for (const Scope *child; (child = newest_lingering(rt, scope, &passed));) scope = child;
    size_t count = 0;
    bool has_late = false;
    for (TaskRef ref = scope->lists[LIST_CHILDREN].last; ref && count <= MOST_PASSED;
         ref = task_extra(&rt->tasks, ref)->prev) {
        const Scope *child = anchored_scope(rt, ref);
        if (!child->is_shield) continue;
        if (has_late && !child->is_late) break;
        has_late = child->is_late;
        count++;
        task_push_value(rt, L, ref);
        lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    }
}

// A clean-up that was under way holds up its own function and the older ones. It may be waiting
// for a newer one.
static bool is_held_up(Runtime *rt, lua_State *L, const Scope *scope, const Passed *passed) {
    TaskRef next = scope->lists[LIST_POSTPONED].last;
    if (!passed->shields) return false;
    if (!next || passed->must_wait) return true;
    return awaited_shield(rt, L, member_promise(rt, next)) != NULL;
}

// The `finally` handlers on the promise at `first` go next, since an older clean-up may await them.
static void advance_handlers(Runtime *rt, lua_State *L, int first) {
    int found = lua_gettop(L) + 1, index = found + 1;
    lua_Integer count = 0;
    lua_newtable(L);
    lua_pushvalue(L, first);
    do {
        const Promise *promise = lua_touserdata(L, index);
        for (lua_Integer at = 0; (at = promise_next_waiter(L, index, promise, at));
             lua_settop(L, index)) {
            const Promise *waiter = lua_touserdata(L, -1);
            if (!waiter->doomed || waiter->role == ROLE_ELEMENT || waiter->role >= ROLE_ALL)
                continue;
            if (!waiter->member) {
                lua_rawseti(L, found, ++count);
            } else if (waiter->role == ROLE_FINALLY && task_scope(rt, waiter->member)->lingers) {
                scope_unlink(rt, waiter->member);
                scope_link_last(rt, waiter->member, LIST_POSTPONED);
            }
        }
        lua_settop(L, found);
    } while (lua_rawgeti(L, found, count--) != LUA_TNIL);
    lua_settop(L, found - 1);
}

// False if its function is running, and will ask for a review when it stops.
static bool unwind_member(Runtime *rt, lua_State *L, TaskRef ref) {
    Promise *promise = member_promise(rt, ref);
    for (const Activation *activation = rt->activation; activation; activation = activation->parent)
        if (activation->promise == promise) return false;
    task_push_value(rt, L, ref);
    if (promise->has_defers && async_thread(promise)) {
        async_unwind(rt, L, lua_gettop(L), promise);
    } else {
        if (promise->arity != ARITY_NONE) advance_handlers(rt, L, lua_gettop(L));
        if (promise->member) cancel_member(rt, L, promise->member); // unless a finalizer has
    }
    lua_pop(L, 1);
    return true;
}

static void end_lingering(Runtime *rt, lua_State *L, Scope *scope) {
    scope->lingers = false;
    scope_went_quiet(rt, scope);
    if (scope->parent->lingers)
        scope_request_review(rt, scope->parent); // if it was cancelled apart
    call_attention(rt);
    scope_push(rt, L, scope);
    if (lua_getiuservalue(L, -1, SCOPE_ENDED) != LUA_TNIL)
        promise_resolve(rt, L, lua_gettop(L), lua_touserdata(L, -1), 0);
    lua_pop(L, 2);
}

// Returns whether the scope has ceased to linger.
static bool unwind(Runtime *rt, lua_State *L, Scope *scope) {
    scope_enter(rt, scope);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    for (Passed passed = {0}; scope->lingers;) {
        if (passed.ended > MOST_PASSED) {
            scope_request_review(rt, scope);
            return false;
        }
        Scope *child = newest_lingering(rt, scope, &passed);
        if (child) {
            scope_ref_idly(child);
            bool has_ended = unwind(rt, L, child);
            scope_enter(rt, scope);
            scope_unref_idle(rt, child);
            if (!has_ended) return false;
        } else if (scope->lists[LIST_WORK].last || is_held_up(rt, L, scope, &passed)) {
            return false; // the first: a clean-up has cancelled it again, in the middle of its
                          // sweep
        } else if (scope->lists[LIST_POSTPONED].last) {
            if (!unwind_member(rt, L, scope->lists[LIST_POSTPONED].last)) return false;
        } else if (scope->lists[LIST_KEPT].last) {
            hold_cancel(rt, L, scope->lists[LIST_KEPT].last);
        } else {
            end_lingering(rt, L, scope);
        }
    }
    return true;
}

// runtime
static int cancel_protected(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = rt->scope;
    Origin origin = origin_here(rt, L);
    if (UNLIKELY(rt->observer) && !scope->cancelled)
        observer_tell(rt, (Note){NOTE_SCOPE, .origin = origin, .scope = scope, .change = "cancel"});
    bool is_new = !scope->cancelled;
    if (is_new || scope == &scope->loop->root) {
        mark_cancelled(rt, scope);
        rt->has_cancelled = true;
        rt->waiters_spent++;
        if (rt->has_deferred && !scope->loop->root.cancelled) doom_callers(rt, L, scope);
    }
    sweep(rt, L, scope);
    if (!unwind(rt, L, scope) && is_new && rt->has_wants) scope_request_review(rt, scope);
    if (rt->watches_signals) handlers_update_signals(rt, L);
    return 0;
}

bool scope_cancel(Runtime *rt, lua_State *L, Scope *scope) {
    Scope *outer = rt->scope;
    Activation activation = {.from = L, .cleaning = true};
    activation_enter(rt, &activation);
    lua_pushcfunction(L, cancel_protected);
    lua_pushlightuserdata(L, rt);
    scope_enter(rt, scope);
    bool succeeded = call_guarded(rt, L, 1, 0);
    // After an error, another cancel can finish the work.
    for (Scope *inner; (inner = rt->scope) != scope; scope_unref_idle(rt, inner)) {
        inner->is_swept = false;
        rt->scope = inner->parent;
    }
    scope->is_swept &= succeeded;
    scope_enter(rt, outer);
    activation_leave(rt, &activation);
    scopes_cool(rt);
    return succeeded;
}

// runtime, promise -> whether it has gone on
static int unwind_protected(lua_State *L) {
    const Promise *promise = lua_touserdata(L, 2);
    lua_pushboolean(L, promise->member && unwind_member(lua_touserdata(L, 1), L, promise->member));
    return 1;
}

bool promise_unwind_now(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (!promise->member) { // it only passes an outcome on
        promise_cancel(rt, L, index, promise);
        return true;
    }
    activation_check(rt, L);
    Scope *scope = task_scope(rt, promise->member);
    Activation activation = {.from = L, .cleaning = true};
    activation_enter(rt, &activation);
    scope_ref_idly(scope);
    lua_pushcfunction(L, unwind_protected);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, index);
    bool succeeded = scope_call(rt, L, scope, 2, 1);
    scope_unref_idle(rt, scope);
    activation_leave(rt, &activation);
    if (!succeeded) raise_failure(L, false);
    bool has_gone_on = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return has_gone_on;
}

void scope_cancel_at(Runtime *rt, lua_State *L, int index) {
    activation_check(rt, L);
    lua_pushvalue(L, index);
    Scope *scope = scope_ref(rt, L);
    bool succeeded = scope_cancel(rt, L, scope);
    scope_unref(rt, scope);
    if (!succeeded) raise_failure(L, false);
}

static bool has_nothing_to_unwind(const Runtime *rt, const Scope *scope) {
    Passed passed;
    return scope->is_swept && !scope->lists[LIST_WORK].last && !scope->lists[LIST_POSTPONED].last &&
           !scope->lists[LIST_KEPT].last && !newest_lingering(rt, scope, &passed) &&
           !passed.shields;
}

void scope_continue_cancel(Runtime *rt, lua_State *L, Scope *scope) {
    // With no work it would lose its anchor before its turn came, and its parent would forget it.
    if (scope->parent->lingers && has_nothing_to_unwind(rt, scope)) {
        end_lingering(rt, L, scope);
        return;
    }
    Scope *outermost = outermost_lingering(scope);
    scope_ref_idly(outermost);
    bool succeeded = scope_cancel(rt, L, outermost);
    scope_unref_idle(rt, outermost);
    if (!succeeded) raise_failure(L, false);
}
