// Limits how deeply async calls and drives may nest on the C stack.
#include "bind/base/activation.h"

#include "bind/base/runtime.h"

// Lua's own guard counts three C calls for each async call, and would stop at 66. So a nested call
// starts that count anew, and this limit and lh_config.stack_bytes protect the C stack instead.
#define MOST_DEPTH 195

void activation_check(const Runtime *rt, lua_State *L) {
    const Activation *activation = rt->activation;
    if (!activation) return;
    uintptr_t here = STACK_POSITION(), base = activation->stack_base;
    if (LIKELY(activation->depth < MOST_DEPTH &&
               (here < base ? base - here : here - base) < rt->host.config.stack_bytes))
        return;
    luaL_error(L,
               "async calls nest too deeply (about 190 at most before the first of them awaits); "
               "write await() at the top of the function, so that it goes on from the queue");
}
