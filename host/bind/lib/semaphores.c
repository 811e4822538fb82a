#include "bind/lib/semaphores.h"

#include "bind/base/arguments.h"
#include "bind/promise/line.h"
#include "bind/promise/loans.h"

typedef struct Semaphore {
    lua_Integer free;
    Line *waiters;
} Semaphore;

// User values of a semaphore. A permit has one: its semaphore, until it is released.
enum { WAITERS = 1, RELEASE };

// Lends the permit that the promise at `index` has brought along.
static void grant(Runtime *rt, lua_State *L, int semaphore, int index, Promise *promise) {
    lua_getiuservalue(L, semaphore, RELEASE);
    lua_getiuservalue(L, index, SLOT_SECOND);
    clear_slot(L, index, SLOT_SECOND);
    promise_lend(rt, L, index, promise, 1);
}

static int release(lua_State *L) {
    enum { PERMIT = 1, SEMAPHORE, LINE, PROMISE };
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    check_self(rt, L, SHELF_PERMIT_META, "permit",
               "local permit <close> = await(semaphore:acquire())");
    lua_settop(L, PERMIT);
    if (lua_getiuservalue(L, PERMIT, 1) == LUA_TNIL || rt->closed) return 0;
    clear_slot(L, PERMIT, 1);
    Semaphore *semaphore = lua_touserdata(L, SEMAPHORE);
    lua_getiuservalue(L, SEMAPHORE, WAITERS);
    Promise *waiter = line_take_promise(L, LINE, semaphore->waiters);
    if (waiter)
        grant(rt, L, SEMAPHORE, PROMISE, waiter);
    else
        semaphore->free++;
    return 0;
}

static int acquire(lua_State *L) {
    enum { SELF = 1, LINE, PROMISE };
    const char *usage = "local permit <close> = await(semaphore:acquire())";
    Runtime *rt = runtime_of(L);
    Semaphore *semaphore = check_self(rt, L, SHELF_SEMAPHORE_META, "semaphore", usage);
    if (lua_gettop(L) > 1) raise_bad_argument(L, 2, "no value", usage);
    lua_getiuservalue(L, SELF, WAITERS);
    Promise *promise = promise_new(rt, L, ROLE_NONE, SLOT_SECOND);
    lua_newuserdatauv(L, 0, 1);
    shelf_set_metatable(rt, L, SHELF_PERMIT_META);
    lua_pushvalue(L, SELF);
    lua_setiuservalue(L, -2, 1);
    lua_setiuservalue(L, PROMISE, SLOT_SECOND);
    if (promise->scoped) promise_enlist(rt, L, PROMISE, promise);
    if (semaphore->free && !promise_is_cancelled(promise)) {
        semaphore->free--;
        grant(rt, L, SELF, PROMISE, promise);
    } else {
        line_join_idly(rt, L, LINE, semaphore->waiters, promise);
    }
    return 1;
}

static int new_semaphore(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_Integer count = check_count(L, 1, 1, "loophost.semaphore(count)");
    Semaphore *semaphore = lua_newuserdatauv(L, sizeof *semaphore, RELEASE);
    semaphore->free = count;
    semaphore->waiters = line_push_new(L);
    lua_setiuservalue(L, -2, WAITERS);
    shelf_push(rt, L, SHELF_RUNTIME);
    lua_pushcclosure(L, release, 1);
    lua_setiuservalue(L, -2, RELEASE);
    shelf_set_metatable(rt, L, SHELF_SEMAPHORE_META);
    return 1;
}

void semaphores_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {{"acquire", acquire}, {NULL, NULL}};
    static const luaL_Reg of_permit[] = {{"__close", release}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"semaphore", new_semaphore}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_SEMAPHORE_META, "Semaphore", methods, NULL);
    runtime_add_class(rt, L, SHELF_PERMIT_META, "Permit", NULL, of_permit);
    runtime_set_functions(rt, L, functions);
}
