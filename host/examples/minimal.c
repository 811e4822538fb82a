// The smallest embedding: a script that runs in step with the host's frames.
#include <lauxlib.h>
#include <loophost.h>
#include <lualib.h>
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
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);

    lh_loop *loop = lh_attach(L, &(lh_config){.clock = LH_CLOCK_HOST, .on_error = print_error});
    if (!loop || luaL_loadstring(L, script) != LUA_OK) return 1;
    lh_main(loop, L, 0);

    do {
        lh_advance(loop, 1000.0 / 60);
        lh_frame(loop);
    } while (lh_step(loop, &(lh_budget){.ms = 2}) != LH_IDLE);

    printf("after %.0f ms\n", lh_now(loop));
    lua_close(L);
    return 0;
}
