// loophost.semaphore: a Source (promise/requests.h) whose values are permits.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/promise/requests.h"

#define USAGE "local permit <close> = await(semaphore:acquire())"

// Each request brings its own, so that a hand-over need not allocate. Its user value is its
// semaphore.
typedef struct Permit {
    bool is_out;
} Permit;

static int take(lua_State *L, int index, Source *source, lua_Integer skipped, int request_index) {
    (void)index, (void)skipped;
    source->count--;
    lua_getiuservalue(L, request_index, SLOT_SECOND);
    ((Permit *)lua_touserdata(L, -1))->is_out = true;
    return 1;
}

static const SourceType semaphore_type = {"semaphore", "the acquire", sizeof(Source),
                                          true,        take,          NULL};

static int close_permit(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    Permit *permit = check_self(rt, L, SHELF_PERMIT_META, "permit", USAGE);
    if (!permit->is_out || rt->closed) return 0;
    permit->is_out = false;
    lua_getiuservalue(L, 1, 1);
    Source *source = lua_touserdata(L, -1);
    source->count++;
    source_update(rt, L, lua_gettop(L), source);
    return 0;
}

static int acquire(lua_State *L) {
    enum { SELF = 1, PERMIT };
    Runtime *rt = runtime_of(L);
    Source *source = check_source(rt, L, &semaphore_type, USAGE);
    if (lua_gettop(L) > 1) raise_bad_argument(L, 2, "no value", USAGE);
    *(Permit *)lua_newuserdatauv(L, sizeof(Permit), 1) = (Permit){false};
    shelf_set_metatable(rt, L, SHELF_PERMIT_META);
    lua_pushvalue(L, SELF);
    lua_setiuservalue(L, PERMIT, 1);
    source_push_request(rt, L, SELF, source, PERMIT);
    return 1;
}

static int new_semaphore(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_Integer count = check_count(L, 1, 1, "loophost.semaphore(count)");
    source_new(rt, L, &semaphore_type, SOURCE_SLOTS)->count = count;
    shelf_set_metatable(rt, L, SHELF_SEMAPHORE_META);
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
