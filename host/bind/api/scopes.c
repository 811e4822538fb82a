// The C API: scopes.
#include "bind/api/protect.h"
#include "bind/promise/stop.h"
#include "bind/run/entry.h"
#include "bind/work/callbacks.h"
#include "bind/work/pause.h"

#include <math.h>

// Notes the scope on top, so that it can be found by its address.
static void remember(Runtime *rt, lua_State *L) {
    shelf_push(rt, L, SHELF_HOST_SCOPES);
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, lua_touserdata(L, -1));
    lua_pop(L, 1);
}

typedef struct ScopeRequest {
    Runtime *rt;
    Scope *scope;
    const char *name;
    void *data;
    Native *native;
    ScopeChange change;
    double speed, grace_ms;
} ScopeRequest;

// The protected part of lh_push_scope.
static int make_scope(lua_State *L) {
    ScopeRequest *request = api_context(L);
    Scope *scope = request->scope = scope_new(request->rt, L);
    if (request->data) scope->data = request->data;
    if (request->name) {
        lua_pushstring(L, request->name);
        scope_set_name(L, scope);
    }
    remember(request->rt, L);
    return 1;
}

lh_scope *lh_push_scope(lh_loop *loop, lua_State *L, const char *name, void *data) {
    ScopeRequest request = {.rt = loop, .name = name, .data = data};
    return !loop->closed && api_call(L, make_scope, &request, 0, 1) ? request.scope : NULL;
}

// value
static int find_scope(lua_State *L) {
    ScopeRequest *request = api_context(L);
    request->scope = runtime_to_object(request->rt, L, 1, SHELF_SCOPE_META);
    if (request->scope) remember(request->rt, L);
    return 0;
}

lh_scope *lh_to_scope(lh_loop *loop, lua_State *L, int index) {
    if (loop->closed || !lua_checkstack(L, 1)) return NULL;
    ScopeRequest request = {.rt = loop};
    lua_pushvalue(L, index);
    return api_call(L, find_scope, &request, 1, 0) ? request.scope : NULL;
}

lh_scope *lh_current_scope(const lh_loop *loop) { return loop->scope->shown_as; }
const char *lh_scope_name(const lh_scope *scope) { return scope ? scope->name : NULL; }
void *lh_scope_data(const lh_scope *scope) { return scope ? scope->data : NULL; }

// Pushes the request's scope, and leaves nothing else on the stack.
static ScopeRequest *push_requested(lua_State *L) {
    ScopeRequest *request = api_context(L);
    Runtime *rt = request->rt;
    const Scope *scope = request->scope;
    if (scope->anchor || is_base_root(rt, scope)) {
        scope_push(rt, L, scope);
        return request;
    }
    shelf_push(rt, L, SHELF_HOST_SCOPES);
    if (lua_rawgetp(L, 1, scope) == LUA_TNIL) shelf_push(rt, L, SHELF_ERROR_SCOPE);
    if (lua_touserdata(L, -1) != scope) luaL_error(L, "no such scope");
    lua_copy(L, -1, 1);
    lua_settop(L, 1);
    return request;
}

static int run_inside(lua_State *L) {
    ScopeRequest *request = lua_touserdata(L, 1);
    Native *native = request->native;
    request->native = NULL;
    native_run(request->rt, L, native, 0, true);
    return 0;
}

// The protected part of lh_enter.
static int enter(lua_State *L) {
    ScopeRequest *request = push_requested(L);
    if (scope_is_cancelled(request->scope)) return luaL_error(L, "the scope is cancelled");
    lua_pushcfunction(L, run_inside);
    lua_pushlightuserdata(L, request);
    lua_pushvalue(L, 1);
    scope_run(request->rt, L, 1, 0);
    return 0;
}

static int change(lua_State *L) {
    const ScopeRequest *request = push_requested(L);
    scope_change(request->rt, L, 1, request->change, request->speed);
    return 0;
}

static int cancel(lua_State *L) {
    const ScopeRequest *request = push_requested(L);
    scope_cancel_at(request->rt, L, 1);
    int64_t grace = delay_from_ms(request->grace_ms);
    if (grace != DELAY_NEVER) stop_set_grace(request->rt, L, 1, grace);
    return 0;
}

// Runs `function` as a call from the host into scripts, since a cancel may run clean-up.
static bool submit(lua_CFunction function, ScopeRequest *request) {
    Runtime *rt = request->rt;
    if (rt->closed || !request->scope || !lua_checkstack(rt->main, LUA_MINSTACK)) return false;
    entry_begin(rt);
    bool succeeded = api_call(rt->main, function, request, 0, 0);
    entry_end(rt, rt->main);
    return succeeded;
}

bool lh_enter(lh_loop *loop, lh_scope *scope, lh_callback callback) {
    ScopeRequest request = {.rt = loop,
                            .scope = scope ? scope : &current_loop(loop)->root,
                            .native = native_new(&loop->natives, callback)};
    // The loop of a scenario that is being cleared away takes no work.
    if (!scope && request.scope->cancelled) request.scope = &loop->base.root;
    bool succeeded = request.native && submit(enter, &request);
    if (request.native) native_free(&loop->natives, request.native);
    return succeeded;
}

bool lh_set_paused(lh_loop *loop, lh_scope *scope, bool is_paused) {
    return submit(change, &(ScopeRequest){.rt = loop,
                                          .scope = scope,
                                          .change = is_paused ? CHANGE_PAUSE : CHANGE_RESUME});
}

bool lh_set_speed(lh_loop *loop, lh_scope *scope, double speed) {
    ScopeRequest request = {.rt = loop, .scope = scope, .change = CHANGE_SPEED, .speed = speed};
    return speed >= 0 && speed <= MOST_SPEED && submit(change, &request);
}

bool lh_cancel(lh_loop *loop, lh_scope *scope) { return lh_cancel_within(loop, scope, INFINITY); }

// It runs outside every scope. In on_error, the current scope is the one that has failed, and an
// allocator that limits each scope may refuse that any more memory.
bool lh_cancel_within(lh_loop *loop, lh_scope *scope, double grace_ms) {
    Scope *current = loop->scope;
    scope_enter(loop, &current->loop->root);
    bool succeeded =
        submit(cancel, &(ScopeRequest){.rt = loop, .scope = scope, .grace_ms = grace_ms});
    scope_enter(loop, current);
    return succeeded;
}
