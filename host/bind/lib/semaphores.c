#include "bind/lib/semaphores.h"

#include "bind/base/arguments.h"
#include "bind/promise/await.h"
#include "bind/promise/line.h"
#include "bind/promise/requests.h"
#include "bind/promise/wants.h"

// Each permit that is out has a place in the list of holders, so that a cancel can find them: see
// hurry.h. A vacant place has the number of the next one.
typedef struct Semaphore {
    lua_Integer free;
    Line *waiters;
    lua_Integer places, first_vacant;
} Semaphore;

// Each request has its own, so that a release need not allocate. Its user value is its semaphore.
typedef struct Permit {
    Lender lender;
    lua_Integer place; // 0 unless it is out
} Permit;

// The stack of the functions that get a permit.
enum { PERMIT = 1, SEMAPHORE, LINE, HOLDERS, REQUEST };

// Pushes the permit's semaphore, its line and its holders.
static Semaphore *push_semaphore(lua_State *L, int permit) {
    lua_getiuservalue(L, permit, 1);
    lua_getiuservalue(L, -1, 1);
    lua_getiuservalue(L, -1, LINE_HOLDERS);
    return lua_touserdata(L, -3);
}

static void note_holder(Runtime *rt, lua_State *L) {
    const Activation *activation = own_activation(rt, L);
    Permit *permit = lua_touserdata(L, -1);
    if (!activation || !permit->place) return;
    push_semaphore(L, -1);
    push_own_promise(L, activation);
    lua_rawseti(L, -2, permit->place);
    lua_pop(L, 3);
    permit->lender.holder = activation->promise;
}

static void grant(Runtime *rt, lua_State *L, Promise *request, lua_Integer place) {
    lua_getiuservalue(L, REQUEST, SLOT_SECOND);
    ((Permit *)lua_touserdata(L, -1))->place = place;
    promise_lend(rt, L, REQUEST, request, 1);
}

static int release(lua_State *L) {
    Permit *permit = lua_touserdata(L, PERMIT);
    lua_Integer place = permit->place;
    if (!place || permit->lender.rt->closed) return 0;
    permit->place = 0;
    permit->lender.holder = NULL;
    lua_settop(L, PERMIT);
    Semaphore *semaphore = push_semaphore(L, PERMIT);
    lua_pushinteger(L, semaphore->first_vacant);
    lua_rawseti(L, HOLDERS, place);
    Promise *waiter = line_take_promise(L, LINE, semaphore->waiters);
    if (waiter) {
        grant(permit->lender.rt, L, waiter, place);
    } else {
        semaphore->first_vacant = place;
        semaphore->free++;
    }
    return 0;
}

static lua_Integer take_place(lua_State *L, Semaphore *semaphore) {
    lua_Integer place = semaphore->first_vacant;
    if (place) {
        lua_rawgeti(L, HOLDERS, place);
        semaphore->first_vacant = lua_tointeger(L, -1);
        lua_pop(L, 1);
    } else {
        lua_pushinteger(L, 0);
        lua_rawseti(L, HOLDERS, semaphore->places + 1);
        place = ++semaphore->places;
    }
    semaphore->free--;
    return place;
}

static int close_permit(lua_State *L) {
    check_self(lua_touserdata(L, lua_upvalueindex(1)), L, SHELF_PERMIT_META, "permit",
               "local permit <close> = await(semaphore:acquire())");
    return release(L);
}

static void serve(Runtime *rt, lua_State *L, Semaphore *semaphore, Promise *request) {
    if (request->scoped) promise_enlist(rt, L, REQUEST, request);
    if (semaphore->free && !promise_is_cancelled(request)) {
        grant(rt, L, request, take_place(L, semaphore));
        return;
    }
    line_join_idly(rt, L, LINE, semaphore->waiters, request);
    if (rt->has_deferred) wants_note(rt, L, rt->scope, REQUEST);
}

static int ask_again(lua_State *L) {
    Semaphore *semaphore = push_semaphore(L, PERMIT);
    lua_rotate(L, PERMIT + 1, -1);
    Promise *request = lua_touserdata(L, REQUEST);
    serve(promise_runtime(request), L, semaphore, request);
    return 0;
}

static int acquire(lua_State *L) {
    static const LenderType type = {ask_again, release, note_holder};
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
    lua_getiuservalue(L, LINE, LINE_HOLDERS);
    serve(rt, L, semaphore, request_new(rt, L, PERMIT));
    return 1;
}

static int new_semaphore(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_Integer count = check_count(L, 1, 1, "loophost.semaphore(count)");
    Semaphore *semaphore = lua_newuserdatauv(L, sizeof *semaphore, 1);
    *semaphore = (Semaphore){.free = count};
    semaphore->waiters = line_push_new(L);
    lua_newtable(L);
    lua_setiuservalue(L, -2, LINE_HOLDERS);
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
