// loophost.scope, the methods of a scope, and the functions that tell or leave the current one.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/base/errors.h"
#include "bind/base/traceback.h"
#include "bind/promise/stop.h"
#include "bind/work/budget.h"
#include "bind/work/pause.h"
#include "bind/work/timing.h"

static Scope *check_scope(Runtime *rt, lua_State *L, const char *usage) {
    return check_self(rt, L, SHELF_SCOPE_META, "scope", usage);
}

static int run(lua_State *L) {
    Runtime *rt = runtime_of(L);
    const Scope *scope = check_scope(rt, L, "scope:run(fn, ...)");
    check_callable(L, 2, "scope:run(fn, ...)");
    if (scope_is_cancelled(scope))
        return luaL_error(L, "this scope has been cancelled; make a new one");
    lua_pushvalue(L, 1);
    scope_run(rt, L, lua_gettop(L) - 3, LUA_MULTRET);
    return lua_gettop(L) - 1;
}

static int unscoped(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "loophost.unscoped(fn, ...)");
    scope_push(rt, L, &current_loop(rt)->root);
    scope_run(rt, L, lua_gettop(L) - 2, LUA_MULTRET);
    return lua_gettop(L);
}

// Cancels the scope at index 1, and notes the line that does so.
static void cancel(Runtime *rt, lua_State *L, Scope *scope) {
    if (!scope->cancelled) {
        traceback_push_caller(L, "cancelled here");
        lua_setiuservalue(L, 1, SCOPE_CANCEL_TRACEBACK);
    }
    if (!scope->cancelled && scope->group != scope) {
        scope->line = traceback_push_source(L);
        lua_setiuservalue(L, 1, SCOPE_SOURCE);
    }
    scope_cancel_at(rt, L, 1);
}

static int close_scope(lua_State *L) {
    Runtime *rt = runtime_of(L);
    cancel(rt, L, check_scope(rt, L, "scope:cancel()"));
    return 0;
}

// The promise is outside every scope, as its caller may be cancelled too. A second call joins the
// first.
static int cancel_and_promise(lua_State *L) {
    enum { SELF = 1, GRACE, PROMISE };
    const char *usage = "scope:cancel([graceMs])";
    Runtime *rt = runtime_of(L);
    Scope *scope = check_scope(rt, L, usage);
    lua_settop(L, GRACE);
    luaL_argcheck(L, check_ms(L, GRACE, usage) >= 0, GRACE,
                  "a grace time of 0 ms or more expected");
    activation_check(rt, L);
    if (scope->loop->root.cancelled) // its scenario is over, and can own no promise
        lua_pushnil(L);
    else
        promise_new_in(rt, L, &scope->loop->root, ROLE_NONE, SLOT_SECOND, 0);
    if (lua_getiuservalue(L, SELF, SCOPE_ENDED) == LUA_TNIL) {
        if (lua_isnil(L, PROMISE) || (!scope->is_ending && scope_is_cancelled(scope))) {
            shelf_push(rt, L, SHELF_DONE);
            return 1;
        }
        lua_copy(L, PROMISE, -1);
        lua_pushvalue(L, PROMISE);
        lua_setiuservalue(L, SELF, SCOPE_ENDED);
        // The failures of a scope that a stop further out has reached are that stop's.
        scope->gathers |= !scope_is_cancelled(scope->parent);
    }
    cancel(rt, L, scope);
    if (!lua_isnil(L, GRACE)) stop_set_grace(rt, L, SELF, check_delay(L, GRACE, usage));
    return 1;
}

static int pause_scope(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_scope(rt, L, "scope:pause()");
    scope_change(rt, L, 1, CHANGE_PAUSE, 0);
    return 0;
}

static int resume(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_scope(rt, L, "scope:resume()");
    scope_change(rt, L, 1, CHANGE_RESUME, 0);
    return 0;
}

static int set_speed(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_scope(rt, L, "scope:setSpeed(x)");
    if (lua_type(L, 2) != LUA_TNUMBER) raise_bad_argument(L, 2, "number", "scope:setSpeed(x)");
    double speed = lua_tonumber(L, 2);
    luaL_argcheck(L, speed >= 0 && speed <= MOST_SPEED, 2, "a speed from 0 to 1,000,000 expected");
    scope_change(rt, L, 1, CHANGE_SPEED, speed);
    return 0;
}

static int now(lua_State *L) {
    Scope *scope = check_scope(runtime_of(L), L, "scope:now()");
    schedule_disturb(&scope->loop->schedule, MOMENT_TIME_USED);
    const Clock *clock = &scope->loop->schedule.clock;
    Time time = scope_now(scope, clock_start(clock));
    if (clock->kind != REAL_CLOCK && time % MILLISECOND == 0)
        lua_pushinteger(L, time / MILLISECOND);
    else
        lua_pushnumber(L, (double)time / MILLISECOND);
    return 1;
}

// Nobody can name a group, so it goes by the name around it.
static int name(lua_State *L) {
    const Scope *scope = check_scope(runtime_of(L), L, "scope:name()");
    if (scope->group == scope)
        lua_pushstring(L, scope->name);
    else
        lua_getiuservalue(L, 1, SCOPE_NAME);
    return 1;
}

static int status(lua_State *L) {
    Scope *scope = check_scope(runtime_of(L), L, "scope:status()");
    lua_pushstring(L, scope_is_cancelled(scope) ? "cancelled"
                      : scope_paused_by(scope)  ? "paused"
                                                : "active");
    return 1;
}

static int usage(lua_State *L) {
    Runtime *rt = runtime_of(L);
    const Scope *scope = check_scope(rt, L, "scope:usage()");
    if (scope->measured_by != scope)
        return luaL_error(
            L, "this scope is not measured; make it with loophost.scope({ measure = true })");
    scope_charge_time(rt, rt->measured);
    lua_createtable(L, 0, 2);
    lua_pushinteger(L, scope->jobs_run);
    lua_setfield(L, -2, "jobs");
    lua_pushnumber(L, (double)scope->time_used / MILLISECOND);
    lua_setfield(L, -2, "ms");
    return 1;
}

static int new_scope(lua_State *L) {
    static const char *const options[] = {"name", "onError", "measure", "budget", NULL};
    enum { OPTIONS = 1, SCOPE };
    Runtime *rt = runtime_of(L);
    lua_settop(L, OPTIONS);
    check_option_names(L, OPTIONS, options,
                       "loophost.scope({ name =, onError =, measure =, budget = })");
    Scope *scope = scope_new(rt, L);
    if (lua_isnil(L, OPTIONS)) return 1;
    int type = push_option(L, OPTIONS, "name");
    luaL_argcheck(L, type == LUA_TNIL || type == LUA_TSTRING, OPTIONS, "its name must be a string");
    if (type == LUA_TSTRING) scope_set_name(L, scope);
    type = push_option(L, OPTIONS, "onError");
    luaL_argcheck(L, type == LUA_TNIL || is_callable(L, -1), OPTIONS,
                  "its onError must be a function");
    lua_setiuservalue(L, SCOPE, SCOPE_ON_ERROR);
    push_option(L, OPTIONS, "measure");
    if (lua_toboolean(L, -1)) scope->measured_by = scope;
    type = push_option(L, OPTIONS, "budget");
    luaL_argcheck(L, type == LUA_TNIL || (type == LUA_TNUMBER && lua_tonumber(L, -1) > 0), OPTIONS,
                  "its budget must be a number of milliseconds above 0");
    if (type == LUA_TNUMBER) budget_set(rt, scope, lua_tonumber(L, -1));
    lua_settop(L, SCOPE);
    return 1;
}

static int current_scope(lua_State *L) {
    Runtime *rt = runtime_of(L);
    scope_push(rt, L, rt->scope->shown_as ? rt->scope->shown_as : &rt->base.root);
    return 1;
}

static int is_cancelled(lua_State *L) {
    lua_pushboolean(L, is_cancellation(runtime_of(L), L, 1));
    return 1;
}

void scopes_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {{"run", run},
                                       {"cancel", cancel_and_promise},
                                       {"setSpeed", set_speed},
                                       {"now", now},
                                       {"name", name},
                                       {"status", status},
                                       {"usage", usage},
                                       {"pause", pause_scope},
                                       {"resume", resume},
                                       {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__close", close_scope}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"scope", new_scope},
                                         {"currentScope", current_scope},
                                         {"unscoped", unscoped},
                                         {"isCancelled", is_cancelled},
                                         {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_SCOPE_META, "Scope", methods, metamethods);
    runtime_set_functions(rt, L, functions);
}
