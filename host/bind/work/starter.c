// Callbacks that carry the async function that scheduled them: see starter.h.
#include "bind/work/starter.h"

#include "bind/base/traceback.h"

void push_promise_of_thread(lua_State *L, lua_State *thread) {
    lua_Debug call;
    if (lua_checkstack(thread, 1) && lua_getstack(thread, stack_depth(thread) - 1, &call) &&
        lua_getlocal(thread, &call, BODY_PROMISE))
        lua_xmove(thread, L, 1);
    else
        lua_pushnil(L);
}

// The upvalues are the runtime, the callback and its starter.
static int call_for_starter(lua_State *L) {
    enum { OUTER_STARTER = 1, CALLBACK };
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    Activation unused = {0}, *activation = rt->activation ? rt->activation : &unused;
    bool was_bound = activation->has_bound_callback, was_tracked = activation->tracks_callbacks;
    shelf_push(rt, L, SHELF_STARTER);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_rotate(L, OUTER_STARTER, 2);
    lua_pushvalue(L, lua_upvalueindex(3));
    shelf_set(rt, L, SHELF_STARTER);
    activation->has_bound_callback = activation->tracks_callbacks = true;
    bool succeeded = call_guarded(rt, L, lua_gettop(L) - CALLBACK, LUA_MULTRET);
    activation->has_bound_callback = was_bound;
    activation->tracks_callbacks = was_tracked;
    lua_rotate(L, OUTER_STARTER, -1);
    shelf_set(rt, L, SHELF_STARTER);
    if (!succeeded) raise_failure(L, false);
    return lua_gettop(L);
}

void starter_push_bound(Runtime *rt, lua_State *L, int index) {
    luaL_checkstack(L, 4, NULL);
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushvalue(L, index);
    starter_push(rt, L);
    lua_pushcclosure(L, call_for_starter, 3);
}
