// The end of a script under the stock interpreter: os.exit, and the closing of its state.
#include "module/stock.h"

#include "bind/base/failures.h"
#include "bind/lib/standard.h"
#include "bind/run/lost_errors.h"

#include <stdio.h>
#include <stdlib.h>

void stock_write_error(void *user, const lh_error *error) {
    (void)user;
    (void)fprintf(stderr, "loophost: %s%s\n%s%s",
                  error->kind == LH_UNHANDLED_REJECTION ? "unhandled rejection: " : "",
                  error->message, error->traceback, *error->traceback ? "\n" : "");
}

// Writes the failures that were waiting for a driver's next step, and says whether there were any.
static bool write_queued_failures(Runtime *rt, lua_State *L) {
    bool has_failed = false;
    for (size_t left = rt->base.failure_count; left && !rt->closed; left--, has_failed = true) {
        failure_publish(rt, L);
        stock_write_error(NULL, &rt->host.last_error);
    }
    return has_failed;
}

// os.exit([code [, close]]). The upvalues are the runtime and the function that this replaces.
static int finish_and_exit(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    lua_settop(L, 2);
    bool has_code = !lua_isnil(L, 1);
    int status =
        lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_optinteger(L, 1, EXIT_SUCCESS);
    if (write_queued_failures(rt, L) && !status) status = EXIT_FAILURE;
    uint64_t failures = rt->host.failures;
    int earned = lh_finish(rt, status);
    lh_free(rt);
    if (!has_code) status = earned;
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushinteger(L, status || rt->host.failures == failures ? status : EXIT_FAILURE);
    lua_pushvalue(L, 2);
    lua_call(L, 2, 0);
    return 0;
}

// Reports the errors that were still on their way, and the work that nothing ran. Its argument is
// the runtime.
static int tell_what_is_left(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    write_queued_failures(rt, L);
    size_t left = loop_report_lost_errors(rt, L) + rt->base.schedule.alive;
    if (left && !rt->host.run_has_raised && !rt->host.is_driven)
        lh_report(rt, lua_pushfstring(L,
                                      "the script has ended, and %I of its callbacks never ran; "
                                      "only loophost.run() runs them",
                                      (lua_Integer)left));
    return 0;
}

// Lua finalizes the newest object first, so this comes before the runtime's own end.
static int end_state(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    if (rt->closed) return 0;
    rt->scope = &rt->base.root;
    rt->base.raises = false;
    lua_pushcfunction(L, tell_what_is_left);
    lua_pushlightuserdata(L, rt);
    if (!rt->activation)
        lua_call(L, 1, 0); // else a saved os.exit closes the state under a callback
    return 0;
}

void stock_watch_exit(Runtime *rt, lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", end_state}, {NULL, NULL}};
    lua_newuserdatauv(L, 0, 0);
    lua_createtable(L, 0, 1);
    runtime_set_functions(rt, L, metamethods);
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, "loophost.end");
    if (!push_standard_function(L, "os", "exit")) return;
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_insert(L, -2);
    lua_pushcclosure(L, finish_and_exit, 2);
    lua_setfield(L, -2, "exit");
    lua_pop(L, 1);
}
