// loophost.worker, and the life of a worker's thread.
#include "io/message.h"
#include "io/port.h"
#include "io/values.h"

#include <lualib.h>
#include <string.h>

#define PARENT_KEY "loophost.worker.parent"

enum { INSTRUCTIONS_PER_LOOK = 10000 };

static void report(Channel *channel, bool fatal, const char *message, const char *traceback) {
    Bytes text = {0};
    if (bytes_append(&text, message, strlen(message) + 1) &&
        bytes_append(&text, traceback, strlen(traceback))) {
        record_queue_put(&channel->to_parent, fatal ? RECORD_FAILURE : RECORD_REPORT, text.memory,
                         text.size);
    }
    bytes_free(&text);
}

static void on_error(void *user, const lh_error *error) {
    Channel *channel = user;
    if (channel->stopping) return;
    bool ends = error->fatal && !channel->is_over;
    channel->has_failed |= error->kind != LH_CONTAINED_ERROR;
    channel->is_over |= ends;
    report(channel, ends, error->message, error->traceback);
    if (error->fatal && channel->loop) lh_stop(channel->loop);
}

// Runs the "exit" handlers, which may fail too, and returns the status that the script has earned.
static int finish(const Channel *channel, int status) {
    if (channel->loop) status = lh_finish(channel->loop, status);
    return status ? status : channel->has_failed;
}

// In a worker, os.exit ends the thread and not the process.
static int worker_exit(lua_State *L) {
    Channel *channel = lua_touserdata(L, lua_upvalueindex(1));
    int status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_optinteger(L, 1, 0);
    int earned = finish(channel, status);
    channel->status = lua_isnoneornil(L, 1) ? earned : status;
    channel->stopping = true;
    if (channel->loop) lh_interrupt(channel->loop);
    return 0;
}

// lh_interrupt hooks the threads that the loop knows, the main one among them. A script's own
// coroutines look now and then whether it has.
static void follow_main_hook(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *main = lua_tothread(L, -1);
    lua_pop(L, 1);
    if (lua_gethookcount(main) == 1 && lua_gethook(main)) {
        lua_sethook(L, lua_gethook(main), LUA_MASKCOUNT, 1);
    }
}

// coroutine.create or coroutine.wrap, which is the upvalue.
static int make_coroutine(lua_State *L) {
    lua_tocfunction(L, lua_upvalueindex(1))(L);
    int result = lua_gettop(L);
    if (lua_isfunction(L, result)) lua_getupvalue(L, result, 1);
    lua_sethook(lua_tothread(L, -1), follow_main_hook, LUA_MASKCOUNT, INSTRUCTIONS_PER_LOOK);
    lua_settop(L, result);
    return 1;
}

static void hook_coroutines(lua_State *L, const char *maker) {
    lua_getglobal(L, "coroutine");
    lua_getfield(L, -1, maker);
    lua_pushcclosure(L, make_coroutine, 1);
    lua_setfield(L, -2, maker);
}

// Sets up the new state, and runs the script up to its first await.
static int boot(lua_State *L) {
    Channel *channel = lua_touserdata(L, 1);
    luaL_openlibs(L);
    lua_warning(L, "@on", false); // that is how Lua tells of an error in a finalizer
    lh_loop *loop = lh_attach(
        L, &(lh_config){.profile = channel->profile, .on_error = on_error, .user = channel});
    if (!loop || !lh_open_io(loop)) return luaL_error(L, "not enough memory");
    Backend *io = backend_open(L);
    io->in_worker = true;
    port_push_parent(L, io, channel);
    lua_setfield(L, LUA_REGISTRYINDEX, PARENT_KEY);

    hook_coroutines(L, "create");
    hook_coroutines(L, "wrap");
    lua_getglobal(L, "os");
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, worker_exit, 1);
    lua_setfield(L, -2, "exit");

    enum { PACKAGE = 1, SCRIPT };
    lua_settop(L, 0);
    lua_getglobal(L, "package");
    message_decode(L, channel->start.memory, channel->start.size);
    bytes_free(&channel->start);
    lua_setfield(L, PACKAGE, "cpath");
    lua_setfield(L, PACKAGE, "path");
    lua_newtable(L);
    for (int i = SCRIPT; i < lua_gettop(L); i++) {
        lua_pushvalue(L, i);
        lua_rawseti(L, -2, i - SCRIPT);
    }
    lua_setglobal(L, "arg");
    if (luaL_loadfilex(L, lua_tostring(L, SCRIPT), "t") != LUA_OK) return lua_error(L);
    lua_replace(L, SCRIPT);

    channel->loop = loop;
    if (!channel->stopping) lh_main(loop, L, lua_gettop(L) - SCRIPT);
    return 0;
}

static void run_loop(Channel *channel) {
    if (!channel->stopping && !channel->is_over) lh_run(channel->loop);
    if (channel->stopping) return;
    int status = finish(channel, channel->has_failed);
    if (!channel->stopping) channel->status = status;
}

static void *worker_thread(void *data) {
    Channel *channel = data;
    lua_State *L = luaL_newstate();
    if (L) {
        lua_pushcfunction(L, boot);
        lua_pushlightuserdata(L, channel);
        if (lua_pcall(L, 1, 0, 0) == LUA_OK)
            run_loop(channel);
        else if (!channel->stopping)
            report(channel, true, luaL_optstring(L, -1, "cannot start"), "");
        channel->loop = NULL;
        lua_close(L);
    } else {
        report(channel, true, "not enough memory", "");
    }
    record_queue_end(&channel->to_parent);
    return NULL;
}

static int worker_new(lua_State *L) {
    Backend *io = backend_get(L);
    check_text(L, 1);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    luaL_getsubtable(L, -1, LUA_LOADLIBNAME);
    lua_getfield(L, -1, "path");
    lua_getfield(L, -2, "cpath");
    lua_rotate(L, -4, 2);
    lua_pop(L, 2);
    backend_check(L, io);

    // A copy in Lua's memory cannot leak if there turns out to be no worker to take it.
    message_encode(L, 1, &io->encoded);
    size_t size = io->encoded.size;
    const char *start = lua_pushlstring(L, io->encoded.memory, size);
    bytes_free(&io->encoded);

    Channel *channel = port_push_worker(L, io);
    channel->status = 1; // unless it ends by itself
    channel->profile = lh_get_profile(io->loop);
    int error = bytes_append(&channel->start, start, size) ? 0 : ENOMEM;
    if (!error) error = pthread_create(&channel->thread, NULL, worker_thread, channel);
    channel->has_thread = !error;
    if (error) {
        push_system_error(L, -error, "start worker", lua_tostring(L, 1));
        report(channel, true, luaL_tolstring(L, -1, NULL), "");
        record_queue_end(&channel->to_parent);
        lua_pop(L, 2);
    }
    return 1;
}

int luaopen_loophost_worker(lua_State *L) {
    backend_new_module(L, (const luaL_Reg[]){{"new", worker_new}, {NULL, NULL}});
    lua_getfield(L, LUA_REGISTRYINDEX, PARENT_KEY);
    lua_setfield(L, -2, "parent");
    return 1;
}
