// The smallest embedding: a script that runs in step with the host's frames.
#include <loophost.h>
#include <stdio.h>

static const char *const script = "for count = 3, 1, -1 do\n"
                                  "  print(count)\n"
                                  "  await(Promise.delay(1000))\n"
                                  "end\n"
                                  "print('lift-off')\n";

static void print_error(void *user, const lh_error *error) {
    (void)user;
    fprintf(stderr, "%s\n%s\n", error->message, error->traceback);
}

int main(void) {
    lua_State *L = lh_new_state(); // or any Lua state of your own
    if (!L) return 1;
    luaL_openlibs(L);

    static lh_config config; // zero is the default of every field
    config.clock = LH_CLOCK_HOST;
    config.on_error = print_error;
    lh_loop *loop = lh_attach(L, &config);
    if (!loop || luaL_loadstring(L, script) != LUA_OK) return 1;
    lh_main(loop, L, 0);

    lh_budget two_ms = {2, 0};
    do {
        lh_advance(loop, 1000.0 / 60);
        lh_frame(loop);
    } while (lh_step(loop, &two_ms) != LH_IDLE);

    printf("after %.0f ms\n", lh_now(loop));
    lua_close(L);
    return 0;
}
