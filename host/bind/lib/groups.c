// loophost.group and loophost.defer, and Promise.first and Promise.map, which run in groups.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/await.h"
#include "bind/promise/cleanup.h"
#include "bind/promise/defers.h"
#include "bind/promise/group.h"
#include "bind/promise/rejections.h"

static int group(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "loophost.group(function() ... end)");
    group_start(rt, L, 1, lua_gettop(L) - 1);
    return 1;
}

// Pushes a copy of the list that a script has given as its first argument.
static void push_copy(Runtime *rt, lua_State *L, int length) {
    list_push_new(rt, L, length);
    for (int place = 1; place <= length; place++) {
        lua_geti(L, 1, place);
        lua_rawseti(L, -2, place);
    }
}

int first_in_group(lua_State *L) {
    enum { LIST = 1, FUNCTIONS };
    Runtime *rt = runtime_of(L);
    lua_settop(L, LIST);
    int length = check_list(rt, L, "Promise.first({ fn, other })");
    push_copy(rt, L, length);
    for (int place = 1; place <= length; place++, lua_pop(L, 1)) {
        lua_rawgeti(L, FUNCTIONS, place);
        if (to_promise(rt, L, -1))
            return luaL_error(
                L,
                "element %d of Promise.first is a promise, whose work has begun and cannot "
                "be stopped; pass the function that makes it: { fn }, not { fn() }",
                place);
        if (!is_callable(L, -1))
            return luaL_error(L, "element %d of Promise.first is %s, not a function", place,
                              luaL_typename(L, -1));
    }
    if (length)
        group_start_first(rt, L, FUNCTIONS, length);
    else
        shelf_push(rt, L, SHELF_DONE);
    return 1;
}

// ---- Promise.map ----
// The group starts up to `limit` async functions, the lanes, each of which takes one element after
// another. An element waits in the list of results until its result replaces it.

typedef struct Mapping {
    Runtime *rt;
    lua_Integer taken, length, limit;
} Mapping;

// The stack of the group's function and of a lane.
enum { MAPPING = 1, FUNCTION, RESULTS, RESULT };

// No element starts once the group has failed, though its stop comes only after the microtasks.
static bool has_more(const Mapping *mapping) {
    const Scope *group = mapping->rt->scope;
    return mapping->taken < mapping->length && !group->cancelled && !group->has_outcome &&
           !mapping->rt->closed;
}

static int go_on(lua_State *L, int status, lua_KContext place);

// If the function has returned a promise or a thenable, its result is what that gives.
static void await_result(Runtime *rt, lua_State *L, lua_KContext place) {
    if (!is_adoptable(rt, L, RESULT)) return;
    Promise *promise = promise_of(rt, L, 1);
    if (promise->state == REJECTED) { // so that no more elements start
        promise_mark_handled(rt, L, RESULT, promise);
        promise_take_failure(L, RESULT, promise);
        raise_failure(L, true);
    }
    shelf_push(rt, L, SHELF_AWAIT);
    lua_insert(L, RESULT);
    lua_callk(L, 1, 1, -place, go_on);
}

// `place` is the element whose result is on top, and negative if that has been awaited.
static int go_on(lua_State *L, int status, lua_KContext place) {
    (void)status;
    Mapping *mapping = lua_touserdata(L, MAPPING);
    for (;;) {
        if (place > 0) await_result(mapping->rt, L, place);
        if (place) list_store(mapping->rt, L, RESULTS, place < 0 ? -place : place, mapping->length);
        if (!has_more(mapping)) return 0;
        place = (lua_KContext)++mapping->taken;
        lua_pushvalue(L, FUNCTION);
        lua_rawgeti(L, RESULTS, place);
        lua_pushinteger(L, place);
        lua_callk(L, 2, 1, place, go_on);
    }
}

static int run_lane(lua_State *L) { return go_on(L, LUA_OK, 0); }

static int start_lanes(lua_State *L) {
    enum { LANE = RESULTS + 1 };
    const Mapping *mapping = lua_touserdata(L, MAPPING);
    lua_pushcfunction(L, run_lane);
    for (lua_Integer lanes = 0; lanes < mapping->limit && has_more(mapping); lanes++) {
        for (int index = MAPPING; index <= RESULTS; index++) lua_pushvalue(L, index);
        async_call(mapping->rt, L, LANE, RESULTS, CALL_IN_GROUP);
        lua_pop(L, 1);
    }
    lua_settop(L, RESULTS);
    return 1;
}

int map_in_group(lua_State *L) {
    enum { LIST = 1, GIVEN, LIMIT, BODY };
    const char *usage = "Promise.map(list, fn, [limit])";
    Runtime *rt = runtime_of(L);
    lua_settop(L, LIMIT);
    int length = check_list(rt, L, usage);
    check_callable(L, GIVEN, usage);
    lua_Integer limit = lua_isnil(L, LIMIT) ? length : check_count(L, LIMIT, 1, usage);
    lua_pushcfunction(L, start_lanes);
    *(Mapping *)lua_newuserdatauv(L, sizeof(Mapping), 0) = (Mapping){rt, 0, length, limit};
    lua_pushvalue(L, GIVEN);
    push_copy(rt, L, length);
    group_start(rt, L, BODY, RESULTS);
    return 1;
}

// ---- defer ----

// From now on, the callbacks of the function on L count as started by it: see work/starter.h.
static void track_callbacks(Runtime *rt, lua_State *L, Activation *activation) {
    Promise *function = activation->promise;
    const Promise *script = lua_touserdata(rt->shelf, SHELF_SCRIPT);
    if (function->is_main && !function->scoped &&
        (!script || script == function || script->role != ROLE_ASYNC)) {
        push_own_promise(L, activation);
        shelf_set(rt, L, SHELF_SCRIPT);
    } else {
        activation->tracks_callbacks = function_state(function)->tracks_callbacks = true;
    }
}

static int defer(lua_State *L) {
    enum { DEFERRED = 1, DEFER };
    Runtime *rt = runtime_of(L);
    check_callable(L, DEFERRED, "local _ <close> = loophost.defer(function() ... end)");
    lua_settop(L, DEFERRED);
    defer_push_new(rt, L, DEFERRED);

    Activation *activation = rt->activation;
    if (own_activation(rt, L)) {
        track_callbacks(rt, L, activation);
        push_own_promise(L, activation);
    } else if (activation && activation->progress && activation->from == L && !activation->thread) {
        lua_pushboolean(L, true);
        call_attention(rt); // the driver sees whether it was closed
    } else {
        return 1;
    }
    defer_link(rt, L, DEFER);
    return 1;
}

void groups_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__close", cleanup_close}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"group", group}, {"defer", defer}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_DEFER_META, "Defer", NULL, metamethods);
    runtime_set_functions(rt, L, functions);
}
