// Runs each file as a mod in a scope of its own, for a second of game time. A mod that is slow only
// slows itself. One that fails, hangs or takes too much memory is turned off, and the others go on.
// With TRACE=page.html, it traces them.
//
//     mods MOD.lua...
#include <loophost.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOD_BYTES = 16 << 20, MOD_MS = 2, GRACE_MS = 500 };

typedef struct mod {
    const char *path;
    lh_scope *scope;
    size_t bytes;
    int on_hit; // a reference to the function that it gave to onHit, or 0
} mod;

// Stands before each block, since a block may be freed while another mod runs.
typedef union header {
    mod *owner;
    max_align_t alignment;
} header;

static lh_loop *loop;

static void *allocate(void *user, void *block, size_t old_size, size_t size) {
    (void)user;
    header *old = block ? (header *)block - 1 : NULL, *made = NULL;
    mod *before = old ? old->owner : NULL, *owner = before;
    if (size > (old ? old_size : 0) && loop) {
        owner = (mod *)lh_scope_data(lh_current_scope(loop));
        if (owner && owner->bytes + size > MOD_BYTES) return NULL;
    }
    if (!size)
        free(old);
    else if (!(made = (header *)realloc(old, sizeof *made + size)))
        return NULL;
    if (before) before->bytes -= old_size;
    if (owner) owner->bytes += size;
    if (made) made->owner = owner;
    return made ? made + 1 : NULL;
}

static void turn_off(void *user, const lh_error *error) {
    (void)user;
    const mod *culprit = (const mod *)lh_scope_data(error->scope);
    fprintf(stderr, "%s: %s\n", culprit ? lh_scope_name(error->scope) : "game", error->message);
    if (culprit) lh_cancel_within(loop, culprit->scope, GRACE_MS);
}

// onHit(fn), for a mod's script.
static int set_on_hit(lua_State *L) {
    mod *caller = (mod *)lh_scope_data(lh_current_scope(loop));
    luaL_argcheck(L, caller && !caller->on_hit, 1, "a mod may call this once");
    lua_settop(L, 1);
    caller->on_hit = luaL_ref(L, LUA_REGISTRYINDEX);
    return 0;
}

static void call_on_hit(lua_State *L, void *data) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, ((const mod *)data)->on_hit);
    lh_callback no_callback = {NULL, NULL, NULL};
    lh_call(loop, L, 0, no_callback);
}

static void hit(mod *target) {
    lh_callback call = {call_on_hit, NULL, target};
    if (target->on_hit) lh_enter(loop, target->scope, call);
}

static void run_script(lua_State *L, void *data) {
    if (luaL_loadfile(L, ((const mod *)data)->path) != LUA_OK) lua_error(L);
    lh_callback no_callback = {NULL, NULL, NULL};
    lh_call(loop, L, 0, no_callback);
}

static void start_in_own_scope(lua_State *L, void *data) {
    mod *loading = (mod *)data;
    loading->scope = lh_push_scope(loop, L, NULL, NULL);
    if (!loading->scope) luaL_error(L, "not enough memory");
    luaL_ref(L, LUA_REGISTRYINDEX); // a scope lives as long as its Lua value, or one inside it
    lh_callback run = {run_script, NULL, loading};
    lh_enter(loop, loading->scope, run);
}

// A cancelled scope is never paused. So the budget is on a scope around the mod's own, where it
// also holds for the clean-up of a mod that is turned off.
static bool load_mod(lua_State *L, mod *loading) {
    lh_scope *outer = lh_push_scope(loop, L, loading->path, loading);
    if (!outer) return false;
    lh_set_budget(loop, outer, MOD_MS);
    lh_callback start = {start_in_own_scope, NULL, loading};
    bool has_started = lh_enter(loop, outer, start);
    lua_pop(L, 1);
    return has_started;
}

int main(int argc, char **argv) {
#if LUA_VERSION_NUM >= 505
    lua_State *L = lua_newstate(allocate, NULL, luaL_makeseed(NULL));
#else
    lua_State *L = lua_newstate(allocate, NULL);
#endif
    luaL_openlibs(L);
    lua_register(L, "onHit", set_on_hit);
    static lh_config config;
    config.clock = LH_CLOCK_HOST;
    config.watchdog_ms = 250;
    config.on_error = turn_off;
    loop = lh_attach(L, &config);
    mod *mods = (mod *)calloc((size_t)argc, sizeof *mods);
    if (!loop || !mods) exit(1);
    const char *path = getenv("TRACE");
    if (path && lh_open_kit(loop)) lh_trace(loop, path);

    for (int i = 1; i < argc; i++) {
        mods[i].path = argv[i];
        if (!load_mod(L, &mods[i])) fprintf(stderr, "%s did not load\n", argv[i]);
    }
    lh_budget most = {12, 0};
    for (int frame = 0; frame < 60; frame++) {
        for (int i = 1; i < argc && frame == 30; i++) hit(&mods[i]);
        lh_advance(loop, 1000.0 / 60);
        lh_frame(loop);
        lh_step(loop, &most);
    }

    if (!lh_shutdown(loop, 2000)) fputs("a mod's clean-up did not end\n", stderr);
    int status = lh_finish(loop, 0);
    loop = NULL;
    lua_close(L);
    free(mods);
    return status;
}
