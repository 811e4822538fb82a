// Calls from the host never raise: what may is run through here.
#ifndef BIND_API_PROTECT_H
#define BIND_API_PROTECT_H

#include "bind/base/runtime.h"

// Pops `count` values and calls `function` with them, so that no error reaches the host's frames.
// `context` comes after them. On failure, nothing is pushed.
bool api_call(lua_State *L, lua_CFunction function, void *context, int count, int results);

// For such a function: pops the context.
static inline void *api_context(lua_State *L) {
    void *context = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return context;
}

// 0 if the id is spent.
static inline TaskRef api_find(const Runtime *rt, lh_id id) {
    return rt->closed ? 0 : ids_find(&rt->ids, &rt->tasks, id);
}

// What a protected function is asked to do.
typedef struct HostCall {
    Runtime *rt;
    Native *native;   // is freed afterwards, unless the function takes it and sets this to NULL
    const char *text; // what a hold stands for, or the type of an event
    lh_id promise;    // that is to be settled
    bool is_awaited;  // by a script, which would wait in silence if this failed
    lh_id result;     // 0 for a failure
} HostCall;

// As api_call, but does nothing on a loop that is closed. Returns the request's result.
lh_id api_submit(lua_State *L, lua_CFunction function, HostCall *request, int count, int results);

#endif
