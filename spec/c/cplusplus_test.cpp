// The header builds and links as C++.
#include "loophost.h"

#include "check.h"

#include <lua.hpp>

static void a_lambda_is_a_callback() {
    lua_State *L = luaL_newstate();
    lh_config config{};
    config.clock = LH_CLOCK_HOST;
    lh_loop *loop = lh_attach(L, &config);

    int calls = 0;
    auto count = [](lua_State *, void *data) { ++*static_cast<int *>(data); };
    lh_set_interval(loop, 5, {count, nullptr, &calls});
    lh_advance(loop, 16);
    CHECK_EQUAL(lh_step(loop, nullptr), LH_WAITING);
    CHECK_EQUAL(calls, 3);
    lua_close(L);
}

int main() {
    RUN(a_lambda_is_a_callback);
    return report();
}
