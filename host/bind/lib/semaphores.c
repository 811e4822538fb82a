#include "bind/lib/semaphores.h"

#include "bind/base/arguments.h"
#include "bind/promise/line.h"
#include "bind/promise/requests.h"
#include "bind/promise/wants.h"

// Its user value is its line.
typedef struct Semaphore {
    lua_Integer free;
    Line *waiters;
} Semaphore;

// Each request has its own, so that a release need not allocate. Its user value is its semaphore.
typedef struct Permit {
    Lender lender;
    bool is_out;
} Permit;

// The stack of the functions that get a permit.
enum { PERMIT = 1, SEMAPHORE, LINE, REQUEST };

// Pushes the permit's semaphore and its line.
static Semaphore *push_semaphore(lua_State *L) {
    lua_getiuservalue(L, PERMIT, 1);
    lua_getiuservalue(L, -1, 1);
    return lua_touserdata(L, -2);
}

static int line_of(lua_State *L) {
    if (!((const Permit *)lua_touserdata(L, PERMIT))->is_out) return 0;
    push_semaphore(L);
    return 1;
}

static void grant(Runtime *rt, lua_State *L, Promise *request) {
    lua_getiuservalue(L, REQUEST, SLOT_SECOND);
    ((Permit *)lua_touserdata(L, -1))->is_out = true;
    promise_lend(rt, L, REQUEST, request, 1);
}

static int release(lua_State *L) {
    Permit *permit = lua_touserdata(L, PERMIT);
    if (!permit->is_out || permit->lender.rt->closed) return 0;
    permit->is_out = false;
    permit->lender.holder = 0;
    lua_settop(L, PERMIT);
    Semaphore *semaphore = push_semaphore(L);
    Promise *waiter = line_take_promise(L, LINE, semaphore->waiters);
    if (waiter)
        grant(permit->lender.rt, L, waiter);
    else
        semaphore->free++;
    return 0;
}

static int close_permit(lua_State *L) {
    check_self(lua_touserdata(L, lua_upvalueindex(1)), L, SHELF_PERMIT_META, "permit",
               "local permit <close> = await(semaphore:acquire())");
    return release(L);
}

static void serve(Runtime *rt, lua_State *L, Semaphore *semaphore, Promise *request) {
    if (request->scoped) promise_enlist(rt, L, REQUEST, request);
    if (semaphore->free && !promise_is_cancelled(request)) {
        semaphore->free--;
        grant(rt, L, request);
        return;
    }
    line_join_idly(rt, L, LINE, semaphore->waiters, request);
    if (rt->has_deferred) wants_note(rt, L, rt->scope, REQUEST);
}

static int ask_again(lua_State *L) {
    Semaphore *semaphore = push_semaphore(L);
    lua_rotate(L, PERMIT + 1, -1);
    Promise *request = lua_touserdata(L, REQUEST);
    serve(promise_runtime(request), L, semaphore, request);
    return 0;
}

static int acquire(lua_State *L) {
    static const LenderType type = {ask_again, release, line_of};
    const char *usage = "local permit <close> = await(semaphore:acquire())";
    Runtime *rt = runtime_of(L);
    Semaphore *semaphore = check_self(rt, L, SHELF_SEMAPHORE_META, "semaphore", usage);
    if (lua_gettop(L) > 1) raise_bad_argument(L, 2, "no value", usage);
    *(Permit *)lua_newuserdatauv(L, sizeof(Permit), 1) =
        (Permit){.lender = {.type = &type, .rt = rt}};
    shelf_set_metatable(rt, L, SHELF_PERMIT_META);
    lua_insert(L, PERMIT);
    lua_pushvalue(L, SEMAPHORE);
    lua_setiuservalue(L, PERMIT, 1);
    lua_getiuservalue(L, SEMAPHORE, 1);
    serve(rt, L, semaphore, request_new(rt, L, PERMIT));
    return 1;
}

static int new_semaphore(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_Integer count = check_count(L, 1, 1, "loophost.semaphore(count)");
    Semaphore *semaphore = lua_newuserdatauv(L, sizeof *semaphore, 1);
    *semaphore = (Semaphore){.free = count};
    semaphore->waiters = line_push_new(L);
    lua_setiuservalue(L, -2, 1);
    shelf_set_metatable(rt, L, SHELF_SEMAPHORE_META);
    rt->has_permits = true;
    return 1;
}

void semaphores_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {{"acquire", acquire}, {NULL, NULL}};
    static const luaL_Reg of_permit[] = {{"__close", close_permit}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"semaphore", new_semaphore}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_SEMAPHORE_META, "Semaphore", methods, NULL);
    runtime_add_class(rt, L, SHELF_PERMIT_META, "Permit", NULL, of_permit);
    runtime_set_functions(rt, L, functions);
}
