#include "bind/promise/loans.h"

#include "bind/base/arguments.h"
#include "bind/base/traceback.h"
#include "bind/work/callbacks.h"
#include "bind/work/dt.h"
#include "bind/work/timing.h"
#include "bind/work/uncaught.h"

bool promise_lend(Runtime *rt, lua_State *L, int index, Promise *promise, int count) {
    promise->role = ROLE_NONE;
    promise->lent = promise->scoped; // so that no waiter takes the values before the loan is made
    promise_resolve(rt, L, index, promise, count);
    promise->lent = false;
    if (LIKELY(!promise->scoped) || promise->state != FULFILLED) {
        lua_pop(L, 1);
        return false;
    }
    lua_getiuservalue(L, index, SLOT_SCOPE);
    Scope *scope = scope_ref_for_task(rt, L);
    if (!scope->cancelled) {
        lua_pushvalue(L, index);
        promise->member = task_new_quietly(rt, L, scope, TASK_LOAN, ACTION_NONE);
        if (!promise->member) report_no_memory(rt);
    }
    if (promise->member) {
        task_set_idle(rt, promise->member, true);
        promise->role = ROLE_LENT;
        promise->lent = true;
    }
    lua_setiuservalue(L, index, SLOT_SECOND);
    scope_unref(rt, scope);
    return promise->lent;
}

// Pushes the promises that have carried a loan's values, or those whose values a carrier has; or
// nil.
static lua_Integer push_links(Runtime *rt, lua_State *L, int index) {
    lua_pushvalue(L, index);
    lua_xmove(L, rt->shelf, 1);
    lua_rawget(rt->shelf, SHELF_LOAN_LINKS);
    lua_xmove(rt->shelf, L, 1);
    return (lua_Integer)lua_rawlen(L, -1);
}

static void add_link(Runtime *rt, lua_State *L, int from, int to) {
    int top = lua_gettop(L);
    if (!push_links(rt, L, from)) {
        shelf_push(rt, L, SHELF_LOAN_LINKS);
        lua_pushvalue(L, from);
        lua_createtable(L, 1, 0);
        lua_copy(L, -1, top + 1);
        lua_rawset(L, -3);
    }
    lua_pushvalue(L, to);
    lua_rawseti(L, top + 1, (lua_Integer)lua_rawlen(L, top + 1) + 1);
    lua_settop(L, top);
}

// Pushes who would have taken the values back.
static void close_loan(Runtime *rt, lua_State *L, int index, Promise *promise) {
    REQUIRE(promise->role == ROLE_LENT);
    promise->role = ROLE_NONE;
    promise->lent = false;
    member_drop(rt, promise->member);
    promise->member = 0;
    lua_getiuservalue(L, index, SLOT_SECOND);
    clear_slot(L, index, SLOT_SECOND);
}

static void end_loan(Runtime *rt, lua_State *L, int index) {
    close_loan(rt, L, index, lua_touserdata(L, index));
    if (lua_islightuserdata(L, -1)) native_free(&rt->natives, lua_touserdata(L, -1));
    lua_pop(L, 1);
}

// The loan moves to the carrier's scope, since that decides now whether the values arrive.
static void carry_loan(Runtime *rt, lua_State *L, int index, int carrier) {
    const Promise *promise = lua_touserdata(L, index);
    add_link(rt, L, carrier, index);
    add_link(rt, L, index, carrier);
    ((Promise *)lua_touserdata(L, carrier))->lent = true;
    if (promise->role != ROLE_LENT || task_scope(rt, promise->member) == rt->scope) return;
    if (rt->scope->cancelled || !scope_adopt(rt, rt->scope, promise->member))
        end_loan(rt, L, index);
}

// Ends the loans that the promise has a part in, or with a `carrier` hands them on.
static void pass_loans(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int top = lua_gettop(L);
    bool is_own = promise->role == ROLE_LENT;
    for (lua_Integer i = is_own ? 1 : push_links(rt, L, index); i > 0; i--) {
        if (is_own)
            lua_pushvalue(L, index);
        else
            lua_rawgeti(L, top + 1, i);
        if (((const Promise *)lua_touserdata(L, -1))->role == ROLE_LENT) {
            if (carrier)
                carry_loan(rt, L, lua_gettop(L), carrier);
            else
                end_loan(rt, L, lua_gettop(L));
        }
        lua_pop(L, 1);
    }
    if (!carrier) promise->lent = false;
    lua_settop(L, top);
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
    if (promise->lent) pass_loans(rt, L, index, promise, 0);
    return promise_peek_values(L, index, promise);
}

int promise_carry_values(Runtime *rt, lua_State *L, int index, Promise *promise, int carrier) {
    if (LIKELY(!promise->lent) || is_base_root(rt, rt->scope))
        return promise_take_values(L, index, promise);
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
    }
    lua_pop(L, 1);
}

void loan_give_back(Runtime *rt, lua_State *L, TaskRef loan) {
    int index = lua_gettop(L) + 1;
    task_push(rt, L, loan);
    Promise *promise = lua_touserdata(L, index);
    close_loan(rt, L, index, promise);
    int count = promise_peek_values(L, index, promise);
    for (lua_Integer i = push_links(rt, L, index); i > 0; i--) {
        lua_rawgeti(L, -1, i);
        unfulfil(rt, L);
    }
    lua_copy(L, index, -1);
    unfulfil(rt, L);
    if (lua_islightuserdata(L, index + 1))
        native_run(rt, L, lua_touserdata(L, index + 1), count, true);
    else if (!call_guarded(rt, L, count, 0))
        report_uncaught(rt, L);
    lua_settop(L, index - 1);
}
