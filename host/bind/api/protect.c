// Runs the part of a host's call that may raise: see protect.h.
#include "bind/api/protect.h"

#include "bind/base/failures.h"

bool api_call(lua_State *L, lua_CFunction function, void *context, int count, int results) {
    if (!lua_checkstack(L, 2)) {
        lua_pop(L, count);
        return false;
    }
    lua_pushcfunction(L, function);
    if (count) lua_insert(L, -count - 1);
    lua_pushlightuserdata(L, context);
    if (lua_pcall(L, count + 1, results, 0) == LUA_OK) return true;
    lua_pop(L, 1);
    return false;
}

lh_id api_submit(lua_State *L, lua_CFunction function, HostCall *request, int count, int results) {
    if (request->rt->closed) {
        lua_pop(L, count);
    } else if (!api_call(L, function, request, count, results)) {
        request->result = 0;
        if (request->is_awaited) report_no_memory(request->rt);
    }
    if (request->native) native_free(&request->rt->natives, request->native);
    return request->result;
}
