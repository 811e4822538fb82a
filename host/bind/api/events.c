// The C API: events.
#include "bind/api/protect.h"
#include "bind/work/target.h"

static int push_target(lua_State *L) {
    HostCall *request = api_context(L);
    target_push_new(request->rt, L);
    request->result = 1;
    return 1;
}

bool lh_push_events(lh_loop *loop, lua_State *L) {
    return api_submit(L, push_target, &(HostCall){.rt = loop}, 0, 1);
}

// Its argument is the target.
static int find_listeners(lua_State *L) {
    HostCall *request = api_context(L);
    if (!runtime_to_object(request->rt, L, 1, SHELF_TARGET_META)) return 0;
    lua_pushstring(L, request->text);
    request->result = target_has_listeners(L, 1, 2);
    return 0;
}

static bool is_in_drive(const Runtime *rt) {
    const Activation *activation = rt->activation;
    while (activation && !activation->progress) activation = activation->parent;
    return activation != NULL;
}

// Queues the event. Its arguments are those of the event, and then the target.
static int dispatch(lua_State *L) {
    HostCall *request = api_context(L);
    Runtime *rt = request->rt;
    if (!runtime_to_object(rt, L, -1, SHELF_TARGET_META)) return 0;
    lua_pushstring(L, request->text);
    lua_rotate(L, 1, 2);
    Scope *root = &current_loop(rt)->root; // each listener has a scope of its own
    TaskRef ref = task_new(rt, L, root, TASK_POLL, ACTION_DISPATCH, lua_gettop(L), 0);
    task_schedule(rt, ref, 0);
    // From a callback, the event belongs to the scripts' present instead.
    Schedule *schedule = &root->loop->schedule;
    if (ref && schedule->clock.kind == HOST_CLOCK && !is_in_drive(rt)) schedule_date(schedule, ref);
    request->result = 1;
    return 0;
}

// Calls `function` with the `count` values on top and the target, for which 0 means loophost.on's.
static bool submit_event(lua_State *L, lua_CFunction function, int target, HostCall request,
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
                        (HostCall){.rt = loop, .text = type, .is_awaited = true}, count);
}

bool lh_has_listeners(lh_loop *loop, lua_State *L, int target, const char *type) {
    return submit_event(L, find_listeners, target, (HostCall){.rt = loop, .text = type}, 0);
}
