// Runs each file as a mod in a scope of its own, for a second of game time. A mod that fails or
// hangs is turned off, and the others go on. With TRACE=page.html, it traces them.
//
//     mods MOD.lua...
#include <loophost.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct mod {
    const char *path;
    lh_loop *loop;
    lh_scope *scope;
} mod;

static void turn_off(void *user, const lh_error *error) {
    (void)user;
    const mod *culprit = (const mod *)lh_scope_data(error->scope);
    fprintf(stderr, "%s: %s\n", culprit ? lh_scope_name(error->scope) : "game", error->message);
    if (culprit) lh_cancel(culprit->loop, culprit->scope);
}

static void run_script(lua_State *L, void *data) {
    const mod *starting = (const mod *)data;
    if (luaL_loadfile(L, starting->path) != LUA_OK) lua_error(L);
    lh_callback no_callback = {NULL, NULL, NULL};
    lh_call(starting->loop, L, 0, no_callback);
}

static bool load_mod(lua_State *L, mod *loading) {
    loading->scope = lh_push_scope(loading->loop, L, loading->path, loading);
    if (!loading->scope) return false;
    luaL_ref(L, LUA_REGISTRYINDEX); // the scope lives as long as its Lua value
    lh_callback start = {run_script, NULL, loading};
    return lh_enter(loading->loop, loading->scope, start);
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    static lh_config config;
    config.clock = LH_CLOCK_HOST;
    config.watchdog_ms = 250;
    config.on_error = turn_off;
    lh_loop *loop = lh_attach(L, &config);
    if (!loop) return 1;
    const char *path = getenv("TRACE");
    if (path && lh_open_kit(loop)) lh_trace(loop, path);

    mod *mods = (mod *)lua_newuserdatauv(L, (size_t)argc * sizeof *mods, 0);
    for (int i = 1; i < argc; i++) {
        mods[i].path = argv[i];
        mods[i].loop = loop;
        if (!load_mod(L, &mods[i])) return 1;
    }
    for (int frame = 0; frame < 60; frame++) {
        lh_advance(loop, 1000.0 / 60);
        lh_frame(loop);
        lh_step(loop, NULL);
    }

    if (!lh_shutdown(loop, 2000)) fputs("a mod's clean-up did not end\n", stderr);
    int status = lh_finish(loop, 0);
    lua_close(L);
    return status;
}
