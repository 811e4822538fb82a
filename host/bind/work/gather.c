// Records the failures of groups and stops: see gather.h.
#include "bind/work/gather.h"

#include "bind/work/agenda.h"

#include <string.h>

bool is_given_up(lua_State *L, int index) {
    if (!lua_istable(L, index)) return false;
    index = lua_absindex(L, index);
    lua_pushliteral(L, "code");
    const char *code = lua_rawget(L, index) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    bool matches = strcmp(code, "ECANCELED") == 0 || strcmp(code, "ETIMEDOUT") == 0 ||
                   strcmp(code, "ECLOSED") == 0;
    lua_pop(L, 1);
    return matches;
}

// Pops a record into the list of the scope at `index`.
static void add_record(lua_State *L, int index) {
    lua_newtable(L); // first, as a finalizer may add a record too
    if (lua_getiuservalue(L, index, SCOPE_FAILURES) == LUA_TNIL) {
        lua_copy(L, -2, -1);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, index, SCOPE_FAILURES);
    }
    lua_pushvalue(L, -3);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 3);
}

void scope_gather(Runtime *rt, lua_State *L, Scope *gatherer) {
    int index = lua_gettop(L) - FAILURE_PROMISE + 1;
    // Once a stop has begun, only clean-up runs, and any error of that is a failure.
    bool is_failure = !is_given_up(L, index) || gatherer->cancelled;
    pack_values(L, FAILURE_PROMISE);
    scope_push(rt, L, gatherer);
    lua_insert(L, index);
    if (is_failure)
        add_record(L, index);
    else if (!gatherer->has_outcome)
        lua_setiuservalue(L, index, SCOPE_REASON);
    lua_settop(L, index - 1);
    if (gatherer->cancelled || gatherer->has_outcome) return;
    gatherer->has_outcome = true;
    gatherer->stop_turn = TURN_FAILED;
    scope_request_turn(rt, gatherer, TURN_FAILED);
}

void scope_gather_failure(Runtime *rt, lua_State *L, Scope *gatherer) {
    scope_push(rt, L, rt->scope);
    lua_pushnil(L);
    scope_gather(rt, L, gatherer);
}
