// The table `Promise`, and the methods of a promise.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/base/failures.h"
#include "bind/base/lists.h"
#include "bind/base/traceback.h"
#include "bind/promise/combinators.h"
#include "bind/promise/holds.h"
#include "bind/promise/reactions.h"
#include "bind/promise/timeouts.h"
#include "bind/promise/withdraw.h"
#include "bind/work/starter.h"

#include <string.h>

static inline Promise *check_promise(Runtime *rt, lua_State *L, const char *usage) {
    Promise *self = to_promise(rt, L, 1);
    if (UNLIKELY(!self)) raise_bad_self(L, "promise", usage);
    return self;
}

// Pushes a promise that has the handler at `handler`, unless that is 0, for its role.
static inline Promise *derive(Runtime *rt, lua_State *L, Role role, int slots, int handler) {
    Origin origin = origin_here(rt, L);
    Promise *derived = promise_new(rt, L, role, slots);
    derived->origin = origin;
    if (handler) {
        starter_bind(rt, L, handler);
        lua_pushvalue(L, handler);
        lua_setiuservalue(L, -2, SLOT_ROLE);
    }
    return derived;
}

// The standard ignores a handler that is no function. A promise there is a call made too early.
static void refuse_promise(Runtime *rt, lua_State *L, const char *usage) {
    if (to_promise(rt, L, 2)) raise_bad_argument(L, 2, "function", usage);
}

static int and_then(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Promise *self = check_promise(rt, L, "p:andThen(fn)");
    int top = lua_gettop(L);
    bool on_fulfilled = is_callable(L, 2), on_rejected = top > 2 && is_callable(L, 3);
    if (on_fulfilled && on_rejected) {
        derive(rt, L, ROLE_THEN_CATCH, SLOT_SECOND, 2);
        starter_bind(rt, L, 3);
        lua_pushvalue(L, 3);
        lua_setiuservalue(L, -2, SLOT_SECOND);
    } else if (on_fulfilled) {
        derive(rt, L, ROLE_THEN, SLOT_ROLE, 2);
    } else {
        refuse_promise(rt, L, "p:andThen(function() return other end)");
        derive(rt, L, on_rejected ? ROLE_CATCH : ROLE_FORWARD, SLOT_ROLE, on_rejected ? 3 : 0);
    }
    // A group waits for its handlers, whoever is to settle the promise.
    if (UNLIKELY(rt->scope->group) && on_fulfilled && self->state == PENDING)
        promise_enlist(rt, L, top + 1, lua_touserdata(L, top + 1));
    promise_subscribe(rt, L, 1, self, top + 1);
    return 1;
}

// p:catch and p:finally.
static int add_handler(lua_State *L, Role role, const char *usage) {
    Runtime *rt = runtime_of(L);
    Promise *self = check_promise(rt, L, usage);
    lua_settop(L, 2);
    if (!is_callable(L, 2)) {
        refuse_promise(rt, L, usage);
        role = ROLE_FORWARD;
    }
    Promise *derived = derive(rt, L, role, SLOT_ROLE, role == ROLE_FORWARD ? 0 : 2);
    // A stop runs the handler too. In a scope that is cancelled already, that is now.
    if (role == ROLE_FINALLY && derived->scoped) {
        promise_enlist(rt, L, 3, derived);
        if (!derived->member && derived->state == PENDING) promise_withdraw(rt, L, 3, derived);
    }
    promise_subscribe(rt, L, 1, self, 3);
    return 1;
}

static int on_rejection(lua_State *L) { return add_handler(L, ROLE_CATCH, "p:catch(fn)"); }
static int finally(lua_State *L) { return add_handler(L, ROLE_FINALLY, "p:finally(fn)"); }

static int timeout(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Promise *self = check_promise(rt, L, "p:timeout(ms)");
    if (lua_isnoneornil(L, 2)) raise_bad_argument(L, 2, "number", "p:timeout(ms)");
    int64_t delay = check_delay(L, 2, "p:timeout(ms)");
    lua_settop(L, 1);
    Origin origin = origin_here(rt, L);
    Promise *derived = promise_new_in(rt, L, rt->scope, ROLE_TIMEOUT, SLOT_SECOND, sizeof(int));
    derived->origin = origin;
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, 2, SLOT_ROLE);
    *timeout_line(derived) = traceback_push_source(L); // few expire and need the text
    lua_setiuservalue(L, 2, SLOT_SECOND);
    lua_pushvalue(L, 2);
    derived->timer = task_add(rt, L, TASK_TIMEOUT, ACTION_EXPIRE, 1, origin, delay, NULL);
    promise_subscribe(rt, L, 1, self, 2);
    return 1;
}

// The name of the state of the promise at index 1.
static const char *status_of(Runtime *rt, lua_State *L, const char *usage) {
    static const char *const names[] = {"pending", "fulfilled", "rejected"};
    Promise *self = check_promise(rt, L, usage);
    promise_catch_up(rt, L, 1, self);
    // To its host, a lent promise is fulfilled. A script may act on that, so its values arrive now.
    if (hold_is_lent(rt, self)) hold_run_turn(rt, L, hold_native(rt, self->hold));
    return names[self->state];
}

static int status(lua_State *L) {
    lua_pushstring(L, status_of(runtime_of(L), L, "p:status()"));
    return 1;
}

static int to_string(lua_State *L) {
    const char *state = status_of(runtime_of(L), L, "tostring(p)");
    lua_pushfstring(L, "Promise (%s): %p", state, lua_topointer(L, 1));
    return 1;
}

// Most executors take no `reject` and no `onCancel`, and then need none made.
static int resolvers_wanted(lua_State *L) {
    if (lua_type(L, 1) != LUA_TFUNCTION) return 2;
    lua_Debug executor;
    lua_pushvalue(L, 1);
    lua_getinfo(L, ">u", &executor);
    return executor.nparams > 2 ? 3 : executor.isvararg ? 2 : executor.nparams;
}

static int new_promise(lua_State *L) {
    enum { EXECUTOR = 1, HANDLER, PROMISE };
    Runtime *rt = runtime_of(L);
    check_callable(L, EXECUTOR, "Promise.new(function(resolve, reject) ... end)");
    lua_settop(L, EXECUTOR);
    int count = resolvers_wanted(L);
    lua_pushcfunction(L, traceback_handler);
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    lua_pushvalue(L, EXECUTOR);
    promise_push_resolvers(L, PROMISE, count < 2 ? count : 2);
    if (UNLIKELY(count > 2)) promise_push_on_cancel(L, PROMISE);
    if (UNLIKELY(!call_under(rt, L, count, 0, HANDLER))) {
        bool was_locked = promise->locked;
        promise->locked = true;
        if (was_locked)
            ignore_failure(rt, L);
        else
            promise_fail(rt, L, PROMISE, promise);
    }
    return 1;
}

static void check_no_colon(Runtime *rt, lua_State *L, const char *usage) {
    if (!lua_istable(L, 1) || !lua_getmetatable(L, 1)) return;
    if (lua_topointer(L, -1) == lua_topointer(rt->shelf, SHELF_PROMISE_TABLE_META))
        luaL_error(L, "write %s, with a dot", usage);
    lua_pop(L, 1);
}

static int resolve(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_no_colon(rt, L, "Promise.resolve(...)");
    promise_of(rt, L, lua_gettop(L));
    return 1;
}

static int reject(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_no_colon(rt, L, "Promise.reject(reason)");
    lua_settop(L, 1);
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    lua_pushvalue(L, 1);
    traceback_push_caller(L, "rejected here");
    promise_reject(rt, L, 2, promise);
    return 1;
}

static int try_promise(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "Promise.try(fn, ...)");
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    lua_insert(L, 1);
    if (!call_guarded(rt, L, lua_gettop(L) - 2, LUA_MULTRET))
        promise_fail(rt, L, 1, promise);
    else if (current_loop(rt)->schedule.profile.try_unwraps && to_promise(rt, L, 2))
        lua_settop(L, 2);
    else
        promise_resolve(rt, L, 1, promise, lua_gettop(L) - 1);
    return 1;
}

static int with_resolvers(lua_State *L) {
    promise_new(runtime_of(L), L, ROLE_NONE, SLOT_ROLE);
    promise_push_resolvers(L, lua_gettop(L), 2);
    return 3;
}

static int delay(lua_State *L) {
    Runtime *rt = runtime_of(L);
    int64_t delay = check_delay(L, 1, "Promise.delay(ms, ...)");
    int top = lua_gettop(L), count = top > 1 ? top : 1;
    Origin origin = origin_here(rt, L);
    promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    lua_pushvalue(L, -1);
    if (count > 1) lua_rotate(L, 2, 2); // the two copies go below the values
    task_add(rt, L, TASK_TIMEOUT, ACTION_RESOLVE, count, origin, delay, NULL);
    return 1;
}

// Checks the arguments of a combinator, and pushes its promise.
static int combine(lua_State *L, Role role, const char *usage) {
    Runtime *rt = runtime_of(L);
    if (lua_istable(L, 1) && lua_gettop(L) > 1 && !lua_isnil(L, 2) && lua_type(L, 2) != LUA_TNUMBER)
        raise_bad_argument(L, 2, "one list", usage);
    lua_settop(L, 1);
    promise_combine(rt, L, role, check_list(rt, L, usage));
    return 1;
}

static int all(lua_State *L) { return combine(L, ROLE_ALL, "Promise.all({ a, b })"); }

static int any(lua_State *L) { return combine(L, ROLE_ANY, "Promise.any({ a, b })"); }

static int race(lua_State *L) { return combine(L, ROLE_RACE, "Promise.race({ a, b })"); }

static int all_settled(lua_State *L) {
    return combine(L, ROLE_ALL_SETTLED, "Promise.allSettled({ a, b })");
}

// For a promise that is used as if it were its value.
static int refuse_use(lua_State *L) {
    const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : NULL;
    if (key && *key == '_') return 0; // libraries look for their own marks
    if (key && strcmp(key, "then") == 0)
        lua_pushliteral(L, "`then` is a keyword in Lua; write p:andThen(fn)");
    else if (key)
        lua_pushfstring(L, "a promise has no field '%s'; to get at its value, write await(p)", key);
    else
        lua_pushliteral(L, "a promise is not its value; write await(p)");
    raise_at_script_line(L);
}

void promises_push_table(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"new", new_promise},  {"resolve", resolve},
                                         {"reject", reject},    {"try", try_promise},
                                         {"delay", delay},      {"withResolvers", with_resolvers},
                                         {"all", all},          {"allSettled", all_settled},
                                         {"any", any},          {"race", race},
                                         {"map", map_in_group}, {"first", first_in_group},
                                         {NULL, NULL}};
    lua_newtable(L);
    runtime_set_functions(rt, L, functions);
    shelf_set_metatable(rt, L, SHELF_PROMISE_TABLE_META);
}

void promises_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {{"andThen", and_then}, {"catch", on_rejection},
                                       {"finally", finally},  {"timeout", timeout},
                                       {"status", status},    {NULL, NULL}};
    static const luaL_Reg metamethods[] = {
        {"__tostring", to_string}, {"__len", refuse_use}, {"__pairs", refuse_use}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_PROMISE_META, "Promise", methods, metamethods);
    shelf_push(rt, L, SHELF_PROMISE_META);
    lua_getfield(L, -1, "__index");
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, refuse_use);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    lua_pop(L, 2);

    lua_pushliteral(L, "andThen");
    shelf_set(rt, L, SHELF_AND_THEN);
    lua_pushliteral(L, "__close");
    shelf_set(rt, L, SHELF_CLOSE);
    lua_pushliteral(L, "__index");
    shelf_set(rt, L, SHELF_INDEX);
    promise_of(rt, L, 0);
    shelf_set(rt, L, SHELF_DONE);
    lua_newtable(L);
    shelf_set(rt, L, SHELF_PROMISE_TABLE_META);
    promises_push_table(rt, L);
    lua_setfield(L, -2, "Promise");
}
