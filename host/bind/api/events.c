// The C API: events.
#include "bind/api/protect.h"
#include "bind/work/target.h"

static int push_target(lua_State *L) {
    Request *request = api_context(L);
    target_push_new(request->rt, L);
    request->result = 1;
    return 1;
}

bool lh_push_events(lh_loop *loop, lua_State *L) {
    return api_submit(L, push_target, &(Request){.rt = loop}, 0, 1);
}

// target
static int find_listeners(lua_State *L) {
    Request *request = api_context(L);
    if (!runtime_to_object(request->rt, L, 1, SHELF_TARGET_META)) return 0;
    lua_pushstring(L, request->text);
    request->result = target_has_listeners(L, 1, 2);
    return 0;
}

// arguments, target
static int dispatch(lua_State *L) {
    Request *request = api_context(L);
    Runtime *rt = request->rt;
    if (!runtime_to_object(rt, L, -1, SHELF_TARGET_META)) return 0;
    lua_pushstring(L, request->text);
    lua_rotate(L, 1, 2);
    Scope *root = &current_loop(rt)->root; // each listener has a scope of its own
    task_schedule(rt, task_new(rt, L, root, TASK_POLL, ACTION_DISPATCH, lua_gettop(L), 0), 0);
    request->result = 1;
    return 0;
}

static bool submit_event(lua_State *L, lua_CFunction function, int target, Request request,
                         int count) {
    if (request.rt->closed || !lua_checkstack(L, 1)) {
        lua_pop(L, count);
        return false;
    }
    if (target)
        lua_pushvalue(L, target);
    else
        shelf_push(request.rt, L, SHELF_HANDLERS);
    return api_submit(L, function, &request, count + 1, 0);
}

bool lh_dispatch(lh_loop *loop, lua_State *L, int target, const char *type, int count) {
    return submit_event(L, dispatch, target,
                        (Request){.rt = loop, .text = type, .is_awaited = true}, count);
}

bool lh_has_listeners(lh_loop *loop, lua_State *L, int target, const char *type) {
    return submit_event(L, find_listeners, target, (Request){.rt = loop, .text = type}, 0);
}
