// The C API: calls of Lua functions that may await.
#include "bind/api/protect.h"
#include "bind/promise/async.h"
#include "bind/promise/cleanup.h"
#include "bind/run/entry.h"

// function, arguments. Calls it as an async function, and has the host told of its outcome.
static int call(lua_State *L, bool is_main) {
    enum { FUNCTION = 1, PROMISE, WAITER };
    HostCall *request = api_context(L);
    Runtime *rt = request->rt;
    if (is_main && !rt->activation) schedule_restart(&rt->base.schedule);
    Promise *promise =
        async_call(rt, L, FUNCTION, lua_gettop(L) - 1, is_main ? CALL_HOSTS_MAIN : CALL_PLAIN);
    if (is_main) shelf_set(rt, L, SHELF_MAIN);
    if (request->native && !current_loop(rt)->root.cancelled) {
        rt->scope = &current_loop(rt)->root; // so that the host learns of a cancellation too
        promise_new(rt, L, ROLE_NATIVE, SLOT_ROLE);
        lua_pushlightuserdata(L, request->native);
        lua_setiuservalue(L, WAITER, SLOT_ROLE);
        promise_subscribe(rt, L, PROMISE, promise, WAITER);
        request->native = NULL;
    }
    request->result = 1;
    return 0;
}

static int call_function(lua_State *L) { return call(L, false); }
static int call_main(lua_State *L) { return call(L, true); }

// Runs `function` as a call from the host into scripts, and then restores the current scope.
static bool enter_and_call(lua_State *L, lua_CFunction function, HostCall *request, int count) {
    Runtime *rt = request->rt;
    if (!lua_checkstack(L, LUA_MINSTACK)) {
        if (request->native) native_free(&rt->natives, request->native);
        lua_pop(L, count + 1);
        return false;
    }
    Scope *scope = rt->scope;
    entry_begin(rt);
    bool succeeded = api_submit(L, function, request, count + 1, 0);
    scope_enter(rt, scope);
    entry_end(rt, L);
    return succeeded;
}

bool lh_call(lh_loop *loop, lua_State *L, int count, lh_callback done) {
    HostCall request = {.rt = loop};
    if (!done.run) {
        if (done.release) done.release(done.data);
    } else if (!(request.native = native_new(&loop->natives, done))) {
        lua_pop(L, count + 1);
        return false;
    }
    return enter_and_call(L, call_function, &request, count);
}

bool lh_main(lh_loop *loop, lua_State *L, int count) {
    return enter_and_call(L, call_main, &(HostCall){.rt = loop}, count);
}

// function -> metamethod
static int wrap_close(lua_State *L) {
    cleanup_wrap_close(api_context(L), L);
    return 1;
}

bool lh_push_deferred_close(lh_loop *loop, lua_State *L) {
    return api_call(L, wrap_close, loop, 1, 1);
}
