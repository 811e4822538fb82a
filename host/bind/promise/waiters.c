// Keeps and reads the waiters and the sources of a promise: see waiters.h.
#include "bind/promise/waiters.h"

#include "bind/work/agenda.h"

#define SWEEP_STEP 32

// Sets an integer in the table on top, and returns the one before.
static lua_Integer swap_field(lua_State *L, lua_Integer field, lua_Integer value) {
    lua_rawgeti(L, -1, field);
    lua_Integer old = lua_tointeger(L, -1);
    lua_pushinteger(L, value);
    lua_rawseti(L, -3, field);
    lua_pop(L, 1);
    return old;
}

static bool is_live(const Promise *waiter) {
    return waiter->state == PENDING && !waiter->is_stopped && !promise_is_cancelled(waiter) &&
           !(waiter->locked && is_combinator(waiter->role));
}

Promise *waiter_if_live(lua_State *L) {
    Promise *waiter = lua_touserdata(L, -1);
    if (waiter->role == ROLE_ELEMENT && is_live(waiter)) {
        lua_getiuservalue(L, -1, SLOT_ROLE);
        lua_replace(L, -2);
        waiter = lua_touserdata(L, -1);
        // A combinator that follows a thenable has changed its role, and is locked.
        if (waiter->locked) return NULL;
    }
    return is_live(waiter) ? waiter : NULL;
}

// Whether the waiter at that place of the table on top is live.
static bool is_live_at(lua_State *L, lua_Integer place) {
    lua_rawgeti(L, -1, place);
    bool is_found = waiter_if_live(L) != NULL;
    lua_pop(L, 1);
    return is_found;
}

// A long-lived promise that is raced again and again would otherwise keep every loser for ever.
// Returns the new length of the table on top.
static lua_Integer sweep(Runtime *rt, lua_State *L, lua_Integer length) {
    lua_rawgeti(L, -1, SWEEP_LENGTH);
    bool is_due = length >= lua_tointeger(L, -1);
    lua_pop(L, 1);
    if (!is_due || swap_field(L, SWEEP_SPENT, rt->waiters_spent) == rt->waiters_spent)
        return length;
    lua_Integer kept = FIRST_WAITER - 1;
    for (lua_Integer i = FIRST_WAITER; i <= length; i++) {
        if (is_live_at(L, i)) {
            lua_rawgeti(L, -1, i);
            lua_rawseti(L, -2, ++kept);
        }
        if (kept == i) continue;
        lua_pushnil(L);
        lua_rawseti(L, -2, i);
    }
    swap_field(L, SWEEP_LENGTH, 2 * kept);
    return kept;
}

void waiters_add(Runtime *rt, lua_State *L, int index) {
    lua_getiuservalue(L, index, SLOT_WAITERS);
    lua_Integer length = (lua_Integer)lua_rawlen(L, -1);
    if (length % SWEEP_STEP == 0) length = sweep(rt, L, length);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, length + 1);
    lua_pop(L, 2);
}

void waiters_make_table(const Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->arity == ARITY_MANY) return;
    int expected = promise->role == ROLE_FRAME ? FRAME_SHARERS : 2;
    lua_createtable(L, FIRST_WAITER - 1 + expected, 0);
    if (promise->state != PENDING || promise->arity == ARITY_MANY) { // by a finalizer
        lua_pop(L, 1);
        return;
    }
    lua_pushinteger(L, FIRST_WAITER + expected);
    lua_rawseti(L, -2, SWEEP_LENGTH);
    lua_pushinteger(L, rt->waiters_spent - 1); // its first waiter may be spent already
    lua_rawseti(L, -2, SWEEP_SPENT);
    lua_pushboolean(L, false);
    lua_rawseti(L, -2, WAITERS_SOURCES);
    lua_getiuservalue(L, index, SLOT_WAITERS);
    lua_rawseti(L, -2, FIRST_WAITER);
    lua_setiuservalue(L, index, SLOT_WAITERS);
    promise->arity = ARITY_MANY;
}

lua_Integer promise_next_waiter(lua_State *L, int index, const Promise *promise, lua_Integer last) {
    if (promise->state != PENDING || promise->arity == ARITY_NONE ||
        (promise->arity == ARITY_ONE && last))
        return 0;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    lua_Integer place = last ? last + 1 : FIRST_WAITER;
    if (promise->arity == ARITY_ONE) return place;
    bool is_found = lua_rawgeti(L, -1, place) != LUA_TNIL;
    lua_remove(L, -2);
    if (!is_found) lua_pop(L, 1);
    return is_found ? place : 0;
}

// Whether a value that a live waiter is given would get any further.
static bool passes_on(const Promise *waiter) {
    return !waiter->is_unwanted && !(waiter->scoped && scope_paused_by(waiter->extras->scope));
}

// Pushes up to `most` live waiters of a pending promise, which `must_want` if that is set, and
// returns their count. The newest are the likeliest. Spent ones at the end are dropped, so that a
// promise that many functions race again and again takes constant time here. The first stays, to
// show how it ended.
static int push_live(lua_State *L, int index, const Promise *promise, bool must_want, int most) {
    if (promise->state != PENDING || promise->arity == ARITY_NONE) return 0;
    int table = lua_gettop(L) + 1, count = 0;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    bool is_table = promise->arity == ARITY_MANY;
    lua_Integer last = is_table ? (lua_Integer)lua_rawlen(L, table) : FIRST_WAITER;
    for (lua_Integer i = last; count < most && i >= FIRST_WAITER; i--) {
        if (is_table) lua_rawgeti(L, table, i);
        const Promise *waiter = waiter_if_live(L);
        if (waiter && (!must_want || passes_on(waiter)))
            count++;
        else
            lua_pop(L, 1);
        if (waiter || i < last || i == FIRST_WAITER) continue;
        lua_pushnil(L);
        lua_rawseti(L, table, last--);
    }
    if (is_table) lua_remove(L, table);
    return count;
}

Promise *promise_push_only_waiter(lua_State *L, int index, const Promise *promise) {
    int count = push_live(L, index, promise, false, 2);
    if (count == 1) return lua_touserdata(L, -1);
    lua_pop(L, count);
    return NULL;
}

bool promise_has_waiter(lua_State *L, int index, const Promise *promise, bool must_want) {
    int count = push_live(L, index, promise, must_want, 1);
    lua_pop(L, count);
    return count;
}

int promise_push_sources(lua_State *L, int index, const Promise *promise) {
    if (promise->state != PENDING || promise->arity != ARITY_MANY) {
        lua_pushboolean(L, false);
        return LUA_TBOOLEAN;
    }
    lua_getiuservalue(L, index, SLOT_WAITERS);
    int type = lua_rawgeti(L, -1, WAITERS_SOURCES);
    lua_remove(L, -2);
    return type;
}

// Notes a source of the promise at `index`: its only one, or the element at `place`.
static void add_source(Runtime *rt, lua_State *L, int index, int source_index, lua_Integer place) {
    Promise *promise = lua_touserdata(L, index);
    int table = lua_gettop(L) + 1;
    waiters_make_table(rt, L, index, promise);
    if (promise->state != PENDING) return;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    if (place && lua_rawgeti(L, table, WAITERS_SOURCES) != LUA_TTABLE) {
        lua_createtable(L, 2, 0);
        lua_pushvalue(L, -1);
        lua_rawseti(L, table, WAITERS_SOURCES);
    }
    lua_pushvalue(L, source_index);
    lua_rawseti(L, -2, place ? place : WAITERS_SOURCES);
    lua_settop(L, table - 1);
}

// Where a chain of waiters ends in code that takes the value.
static bool ends_chain(Role role) {
    return role == ROLE_ASYNC || role == ROLE_NATIVE || role == ROLE_CLEANUP;
}

void waiter_link(Runtime *rt, lua_State *L, int source_index) {
    Promise *waiter = lua_touserdata(L, -1);
    promise_scope(rt, waiter)->has_waits = true;
    if (ends_chain(waiter->role)) return;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    Promise *source = lua_touserdata(L, source_index);
    source->is_source = true;
    lua_Integer place = waiter->role == ROLE_ELEMENT  ? waiter->element_place
                        : is_combinator(waiter->role) ? source->place
                                                      : 0;
    lua_pushvalue(L, -1);
    int index = lua_gettop(L);
    if ((waiter = waiter_if_live(L))) {
        add_source(rt, L, index, source_index, place);
        waiter->has_unlinked_waiters |= !waiter->asks && waiter->handled;
        waiter->asks = true;
        promise_doubt(rt, L, index, waiter);
    }
    lua_pop(L, 1);
}

void promise_doubt(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (promise->is_doubted || promise->state != PENDING) return;
    if (UNLIKELY(!rt->doubts.room)) values_reserve(rt, L, &rt->doubts, 1);
    promise->is_doubted = true;
    lua_pushvalue(L, index);
    values_add(L, &rt->doubts, 1);
    if (UNLIKELY(++rt->doubt_count == MANY_DOUBTS)) call_attention(rt);
    Loop *loop = current_loop(rt);
    agenda_wake(rt, loop->root.cancelled ? &rt->base : loop);
}

void waiters_doubt_sources(Runtime *rt, lua_State *L) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    int sources = lua_gettop(L) + 1, type = lua_rawgeti(L, -1, WAITERS_SOURCES);
    if (type == LUA_TUSERDATA) promise_doubt(rt, L, sources, lua_touserdata(L, sources));
    if (type == LUA_TTABLE) {
        for (lua_pushnil(L); lua_next(L, sources); lua_pop(L, 1))
            promise_doubt(rt, L, sources + 2, lua_touserdata(L, -1));
    }
    lua_pop(L, 1);
}

void promise_doubt_sources(Runtime *rt, lua_State *L, int index, const Promise *promise) {
    if (promise->state != PENDING || promise->arity != ARITY_MANY) return;
    lua_getiuservalue(L, index, SLOT_WAITERS);
    waiters_doubt_sources(rt, L);
    lua_pop(L, 1);
}
