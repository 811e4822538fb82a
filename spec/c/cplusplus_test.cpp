// A host in C++. CI also links this with a Lua that was compiled as C++, whose errors are
// exceptions themselves.
#include "loophost.h"

#include "check.h"

#include <lua.hpp>
#include <stdexcept>
#include <string>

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

// What the header tells a host to do with an exception.
static int load_level(lua_State *L) {
    char message[256];
    try {
        throw std::runtime_error("no such level");
    } catch (const std::exception &error) {
        snprintf(message, sizeof message, "%s", error.what());
    }
    return luaL_error(L, "%s", message);
}

static void an_exception_that_is_made_an_error_leaves_the_loop_whole() {
    std::string log;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "loadLevel", load_level);
    lh_config config{};
    config.clock = LH_CLOCK_VIRTUAL;
    config.user = &log;
    config.on_error = [](void *user, const lh_error *error) {
        static_cast<std::string *>(user)->append(error->message).append("; ");
    };
    lh_loop *loop = lh_attach(L, &config);

    lh_set_timeout(loop, 1, {[](lua_State *L, void *) { load_level(L); }, nullptr, nullptr});
    const char *script = "local _ <close> = setmetatable({}, { __close = function()\n"
                         "  setTimeout(error, 5, 'closed, and the loop goes on', 0)\n"
                         "end })\n"
                         "await(Promise.delay(2))\n"
                         "loadLevel()";
    CHECK(luaL_loadbuffer(L, script, strlen(script), "=script") == LUA_OK);
    lh_main(loop, L, 0);
    CHECK_EQUAL(lh_run(loop), LH_IDLE);
    CHECK_TEXT(log.c_str(),
               "no such level; script:5: no such level; closed, and the loop goes on; ");
    lua_close(L);
}

int main() {
    RUN(a_lambda_is_a_callback);
    RUN(an_exception_that_is_made_an_error_leaves_the_loop_whole);
    return report();
}
