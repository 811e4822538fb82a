#include "bind/promise/loans.h"

#include "bind/base/arguments.h"
#include "bind/base/links.h"
#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/rejections.h"
#include "bind/work/callbacks.h"
#include "bind/work/dt.h"
#include "bind/work/timing.h"
#include "bind/work/uncaught.h"

// Pushes who takes the values back, and returns it unless that is the host.
static Lender *push_lender(lua_State *L, int index) {
    return lua_getiuservalue(L, index, SLOT_SECOND) == LUA_TUSERDATA ? lua_touserdata(L, -1) : NULL;
}

// The promise's member becomes the task of its loan, so that this cannot fail.
static void begin_task(Runtime *rt, Lender *lender, TaskRef ref) {
    Task *task = task_of(rt, ref);
    task->kind = TASK_LOAN;
    scope_unlink(rt, ref);
    scope_link_last(rt, ref, LIST_WORK);
    task_set_idle(rt, ref, true);
    if (lender && lender->task)
        list_insert(&rt->tasks, lender->task, ref, task);
    else if (lender)
        task->prev = task->next = lender->task = ref;
}

static void drop_task(Runtime *rt, Lender *lender, Promise *promise) {
    TaskRef ref = promise->member;
    if (!ref) return;
    if (lender) {
        const Task *task = task_of(rt, ref);
        lender->task = task->next == ref ? 0 : task->next;
        list_remove(&rt->tasks, task);
    }
    promise->member = 0;
    member_drop(rt, ref);
}

bool promise_lend(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    promise->role = ROLE_NONE;
    if (UNLIKELY(promise->scoped) && !promise->member) promise_enlist(rt, L, index, promise);
    if (UNLIKELY(count > 1)) luaL_checkstack(L, LUA_MINSTACK, "too many values");
    if (UNLIKELY(count > 2)) pack_values(L, count);
    if (UNLIKELY(promise->state != PENDING || promise->doomed || promise_is_cancelled(promise))) {
        if (count > 2) unpack_values(L);
        int first = lua_gettop(L) - count + 1;
        if (push_lender(L, index)) {
            lua_insert(L, first);
            lender_take_back(rt, L, promise, count);
        }
        lua_settop(L, first - 1);
        return false;
    }
    Lender *lender = push_lender(L, index);
    lua_pop(L, 1);
    if (lender) lender->loans++;
    if (UNLIKELY(promise->member)) begin_task(rt, lender, promise->member);
    promise->role = ROLE_LENT;
    promise->lent = true;
    if (count == 0) lua_pushnil(L);
    promise_fulfil(rt, L, index, promise, arity_of(count));
    return true;
}

Scope *lender_find_paused(const Lender *lender) {
    for (TaskRef ref = lender->task; ref;) {
        Scope *scope = task_scope(lender->rt, ref);
        if (scope->paused_by) return scope;
        ref = task_of(lender->rt, ref)->next;
        if (ref == lender->task) break;
    }
    return NULL;
}

// As push_lender.
static Lender *close_loan(Runtime *rt, lua_State *L, int index, Promise *promise) {
    REQUIRE(promise->role == ROLE_LENT);
    promise->role = ROLE_NONE;
    promise->lent = false;
    Lender *lender = push_lender(L, index);
    if (lender) lender->loans--;
    drop_task(rt, lender, promise);
    return lender;
}

static void end_loan(Runtime *rt, lua_State *L, int index, Promise *promise) {
    Lender *lender = close_loan(rt, L, index, promise);
    const Activation *activation = own_activation(rt, L);
    if (lender)
        lender->holder = activation ? activation->promise->number : 0;
    else
        native_free(&rt->natives, lua_touserdata(L, -1));
    lua_pop(L, 1);
}

// Whether a combinator may yet give up what the carrier has. Not if it goes straight to a function.
static bool may_be_given_up(lua_State *L, int index, const Promise *carrier) {
    if (!carrier->asks) return false;
    if (carrier->role == ROLE_ALL || carrier->role == ROLE_ALL_SETTLED ||
        carrier->state != PENDING || carrier->arity != ARITY_ONE)
        return true;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    bool is_awaited = ((const Promise *)lua_touserdata(L, -1))->role == ROLE_ASYNC;
    lua_pop(L, 1);
    return !is_awaited;
}

// The loan moves to the carrier's scope, since that decides now whether the values arrive.
static void carry_loan(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier_index) {
    Promise *carrier = lua_touserdata(L, carrier_index);
    Lender *lender = push_lender(L, index);
    lua_pop(L, 1);
    if (is_base_root(rt, rt->scope)) {
        if (!lender || !may_be_given_up(L, carrier_index, carrier)) {
            end_loan(rt, L, index, promise);
            return;
        }
        drop_task(rt, lender, promise);
    }
    // Once two scopes have the values, neither can say that they did not arrive.
    bool is_carried = links_push(rt, L, SHELF_LOAN_LINKS, index) != 0;
    lua_pop(L, 1);
    if (is_carried && promise->is_shared &&
        !(promise->member && task_scope(rt, promise->member) == rt->scope)) {
        end_loan(rt, L, index, promise);
        return;
    }
    links_add(rt, L, SHELF_LOAN_LINKS, carrier_index, index);
    links_add(rt, L, SHELF_LOAN_LINKS, index, carrier_index);
    carrier->lent = true;
    if (promise->role != ROLE_LENT || !promise->member ||
        task_scope(rt, promise->member) == rt->scope)
        return;
    if (rt->scope->cancelled || !scope_adopt(rt, rt->scope, promise->member))
        end_loan(rt, L, index, promise);
}

static void pass_loan(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier) {
    if (carrier)
        carry_loan(rt, L, index, promise, carrier);
    else
        end_loan(rt, L, index, promise);
}

// Ends the loans that the promise has a part in, or with a `carrier` hands them on.
static void pass_loans(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (promise->role == ROLE_LENT) {
        pass_loan(rt, L, index, promise, carrier);
        return;
    }
    int list = lua_gettop(L) + 1;
    for (lua_Integer i = links_push(rt, L, SHELF_LOAN_LINKS, index); i > 0; i--, lua_pop(L, 1)) {
        lua_rawgeti(L, list, i);
        Promise *lent = lua_touserdata(L, -1);
        lent->is_shared |= promise->is_shared;
        if (lent->role == ROLE_LENT) pass_loan(rt, L, list + 1, lent, carrier);
    }
    if (!carrier) promise->lent = false;
    lua_pop(L, 1);
}

void loans_renew(Runtime *rt, lua_State *L, const Promise *function, int count, int carrier) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    for (int top = lua_gettop(L), value = top - count + 1; value <= top; value++) {
        Lender *permit = runtime_to_object(rt, L, value, SHELF_PERMIT_META);
        if (!permit || permit->holder != function->number) continue;
        permit->holder = 0;
        Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_SECOND);
        lua_pushvalue(L, value);
        lua_setiuservalue(L, top + 1, SLOT_SECOND);
        lua_pushvalue(L, value);
        if (promise_lend(rt, L, top + 1, promise, 1)) carry_loan(rt, L, top + 1, promise, carrier);
        lua_pop(L, 1);
    }
}

// Those who wait for a frame share a promise, but each has a speed of its own. One that was paused
// through that frame gets the present one.
static int push_frame(Runtime *rt, lua_State *L, int index, const Promise *promise) {
    Loop *loop = current_loop(rt);
    if (loop->is_frame_late) {
        loop->is_frame_late = false;
        return push_frame_times(L, rt->scope);
    }
    int count = promise_peek_values(L, index, promise);
    if (UNLIKELY(rt->scope->clock || loop->schedule.frames.count < loop->even_frame)) {
        bool is_latest = promise->number == (uint32_t)loop->schedule.frames.count;
        lua_pushnumber(L, is_latest ? scope_dt(rt->scope)
                                    : lua_tonumber(L, -1) * scope_speed(rt->scope));
        lua_replace(L, -2);
    }
    return count;
}

int promise_carry_frame(Runtime *rt, lua_State *L, int index, const Promise *promise,
                        Promise *carrier) {
    Loop *loop = current_loop(rt);
    bool is_late = loop->is_frame_late;
    loop->is_frame_late = false;
    carrier->role = ROLE_FRAME;
    carrier->number = is_late ? (uint32_t)loop->schedule.frames.count : promise->number;
    if (!is_late) return promise_peek_values(L, index, promise);
    return push_frame_times(L, &loop->root);
}

int promise_take_rare_values(lua_State *L, int index, Promise *promise) {
    Runtime *rt = promise_runtime(promise);
    if (promise->role == ROLE_FRAME) return push_frame(rt, L, index, promise);
    if (promise->role == ROLE_LENT)
        end_loan(rt, L, index, promise);
    else if (promise->lent && promise->state == FULFILLED)
        pass_loans(rt, L, index, promise, 0);
    return promise_peek_values(L, index, promise);
}

int promise_carry_values(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier) {
    if (LIKELY(!promise->lent)) return promise_take_values(L, index, promise);
    int count = promise_peek_values(L, index, promise);
    pass_loans(rt, L, index, promise, carrier);
    return count;
}

// No script has seen that the promise on top was fulfilled. Pops it.
static void unfulfil(Runtime *rt, lua_State *L) {
    Promise *promise = lua_touserdata(L, -1);
    if (promise->state == FULFILLED) {
        promise->state = REJECTED;
        promise->arity = ARITY_ONE;
        shelf_push(rt, L, SHELF_CANCELLATION);
        lua_setiuservalue(L, -2, SLOT_RESULT);
        clear_slot(L, lua_gettop(L), SLOT_TRACEBACK);
    }
    lua_pop(L, 1);
}

void lender_take_back(Runtime *rt, lua_State *L, const Promise *promise, int count) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int lender = lua_gettop(L) - count;
    lua_pushinteger(L, promise->number);
    lua_insert(L, lender + 1);
    lua_pushcfunction(L, ((const Lender *)lua_touserdata(L, lender))->type->take_back);
    lua_insert(L, lender);
    if (!call_guarded(rt, L, count + 2, 0)) report_uncaught(rt, L);
}

void loan_give_back(Runtime *rt, lua_State *L, int index, Promise *promise) {
    int top = lua_gettop(L);
    const Lender *lender = close_loan(rt, L, index, promise);
    int count = promise_peek_values(L, index, promise);
    for (lua_Integer i = links_take(rt, L, SHELF_LOAN_LINKS, index); i > 0; i--) {
        lua_rawgeti(L, -1, i);
        unfulfil(rt, L);
    }
    lua_copy(L, index, -1);
    unfulfil(rt, L);
    if (lender)
        lender_take_back(rt, L, promise, count);
    else
        native_run(rt, L, lua_touserdata(L, top + 1), count, true);
    lua_settop(L, top);
}

void promise_orphan(Runtime *rt, lua_State *L, int index, Promise *promise) {
    rejection_orphan(rt, L, index, promise);
    // A shutdown cancels what is outside every scope too, where a loan has no task.
    if (promise->role == ROLE_LENT && promise->asks && !promise->member &&
        current_loop(rt)->is_in_grace)
        loan_give_back(rt, L, index, promise);
}
