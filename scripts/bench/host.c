// The benchmark's embedder: a state from lh_new_state, with a loop. Its module "host" has the
// workloads that are written in C. Usage: host --profile=NAME SCRIPT [ARGS]
#include <lauxlib.h>
#include <loophost.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 10000 };

static lh_loop *loop;
static lua_Alloc resize;
static size_t bytes_in_use;
static lua_Integer wanted, counted;
static lh_id hold;
static pthread_t poster;

static void *resize_and_count(void *user, void *block, size_t old_size, size_t size) {
    bytes_in_use += size - (block ? old_size : 0);
    return resize(user, block, old_size, size);
}

// Counting takes time, so only the script that weighs things gets it.
static void count_bytes(lua_State *L) {
    void *user;
    resize = lua_getallocf(L, &user);
    bytes_in_use = (size_t)lua_gc(L, LUA_GCCOUNT) * 1024;
    lua_setallocf(L, resize_and_count, user);
}

static int bytes(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)bytes_in_use);
    return 1;
}

// A workload takes a number of operations, and a function to tell how many it has counted.
static void begin(lua_State *L) {
    wanted = luaL_checkinteger(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, "done");
}

static void count(lua_State *L, void *data) {
    (void)data;
    if (++counted < wanted) return;
    if (lh_clear(loop, hold)) pthread_join(poster, NULL);
    lua_getfield(L, LUA_REGISTRYINDEX, "done");
    lua_pushinteger(L, counted);
    lua_call(L, 1, 0);
}

static void link_of_chain(lua_State *L, void *queue) {
    count(L, NULL);
    if (counted < wanted)
        lh_queue(loop, *(lh_queue_kind *)queue, (lh_callback){link_of_chain, NULL, queue});
}

static int chain(lua_State *L, lh_queue_kind *queue) {
    begin(L);
    lh_queue(loop, *queue, (lh_callback){link_of_chain, NULL, queue});
    return 0;
}

static int microtask_chain(lua_State *L) {
    static lh_queue_kind queue = LH_MICROTASK;
    return chain(L, &queue);
}

static int immediate_chain(lua_State *L) {
    static lh_queue_kind queue = LH_IMMEDIATE;
    return chain(L, &queue);
}

static int timer_burst(lua_State *L) {
    begin(L);
    for (lua_Integer i = 1; i <= wanted; i++)
        lh_set_timeout(loop, (double)(1 + i * 7919 % 50), (lh_callback){.run = count});
    return 0;
}

static int timer_churn(lua_State *L) {
    static lh_id ids[WIDTH];
    begin(L);
    for (lua_Integer i = 0; i < wanted + WIDTH; i++) {
        lh_id *id = &ids[i % WIDTH];
        if (lh_clear(loop, *id)) count(L, NULL);
        if (i < wanted)
            *id = lh_set_timeout(loop, (double)(1000 + i * 7919 % 60000), (lh_callback){0});
    }
    return 0;
}

static void *post_all(void *data) {
    for (lua_Integer i = 0; i < wanted; i++) lh_post(loop, (lh_callback){.run = count});
    return data;
}

static int posts(lua_State *L) {
    begin(L);
    hold = lh_hold(loop, "poster", (lh_callback){0});
    if (pthread_create(&poster, NULL, post_all, NULL)) luaL_error(L, "cannot start a thread");
    return 0;
}

static int add_one(lua_State *L) {
    lua_pushinteger(L, lua_tointeger(L, 1) + 1);
    return 1;
}

static void call_next(lua_State *L, void *data) {
    if (lua_gettop(L)) count(L, data);
    if (counted == wanted) return;
    lua_pushcfunction(L, add_one);
    lua_pushinteger(L, counted);
    lh_call(loop, L, 1, (lh_callback){.run = call_next});
}

static int calls(lua_State *L) {
    begin(L);
    lh_queue(loop, LH_MICROTASK, (lh_callback){.run = call_next});
    return 0;
}

static void fulfil(lua_State *L, void *promise) {
    lua_pushinteger(L, 1);
    lh_resolve(loop, L, *(lh_id *)promise, 1);
}

// Returns a promise of 1, the way a buffered read does. One may be pending at a time.
static int one(lua_State *L) {
    static lh_id promise;
    promise = lh_promise(loop, L, "one", (lh_callback){0});
    lh_queue_as(loop, promise, LH_MICROTASK, (lh_callback){fulfil, NULL, &promise});
    return 1;
}

static int open_host(lua_State *L) {
    static const luaL_Reg functions[] = {{"bytes", bytes}, {"one", one}, {NULL, NULL}};
    static const luaL_Reg workloads[] = {{"c_microtask_chain", microtask_chain},
                                         {"c_immediate_chain", immediate_chain},
                                         {"c_timer_burst", timer_burst},
                                         {"c_timer_churn", timer_churn},
                                         {"c_posts", posts},
                                         {"c_calls", calls},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    luaL_newlib(L, workloads);
    lua_setfield(L, -2, "workloads");
    return 1;
}

int main(int argc, char **argv) {
    static const char *const profiles[] = {"--profile=node", "--profile=node10",
                                           "--profile=browser"};
    if (argc < 3) return 2;
    lh_config config = {0};
    while (config.profile <= LH_PROFILE_BROWSER && strcmp(argv[1], profiles[config.profile]) != 0)
        config.profile++;
    lua_State *L = lh_new_state();
    if (!L) return 2;
    if (strstr(argv[2], "costs.lua")) count_bytes(L);
    luaL_openlibs(L);
    if (!(loop = lh_attach(L, &config)) || !lh_open_kit(loop)) return 2;
    luaL_requiref(L, "host", open_host, 0);
    lua_newtable(L);
    for (int i = 2; i < argc; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i - 2);
    }
    lua_setglobal(L, "arg");

    bool has_loaded = luaL_loadfile(L, argv[2]) == LUA_OK;
    bool succeeded = has_loaded && lh_main(loop, L, 0) && lh_run(loop) == LH_IDLE;
    if (!succeeded)
        fprintf(stderr, "%s\n", has_loaded ? lh_last_error(loop)->message : lua_tostring(L, -1));
    lua_close(L);
    return !succeeded;
}
