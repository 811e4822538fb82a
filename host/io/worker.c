// loophost.worker, and the life of a worker's thread.
#include "io/message.h"
#include "io/port.h"
#include "io/values.h"
#include "state/state.h"

#include <lualib.h>
#include <string.h>

#define PARENT_KEY "loophost.worker.parent"
#define KIT_KEY "loophost.kit" // lh_open_kit leaves its work there, so that we need not link it

enum {
    STACK_SIZE = 8 << 20, // some systems give a thread too little for Lua's nesting
    GRACE_MS = 5000,      // for deferred clean-up after an error, as the command allows
};

static void report(WorkerChannel *channel, RecordKind kind, const char *message,
                   const char *traceback) {
    Bytes text = {0};
    if (bytes_append(&text, message, strlen(message) + 1) &&
        bytes_append(&text, traceback, strlen(traceback))) {
        record_queue_put(&channel->to_parent, kind, text.memory, text.size);
    }
    bytes_free(&text);
}

static void on_error(void *user, const lh_error *error) {
    WorkerChannel *channel = user;
    if (channel->stopping && error->kind == LH_INTERRUPTED) return;
    bool ends = error->fatal && !channel->is_over;
    bool is_loss = error->kind == LH_UNCAUGHT_ERROR && !error->fatal && !*error->traceback;
    channel->has_failed |= error->kind != LH_CONTAINED_ERROR;
    channel->is_over |= ends;
    RecordKind kind = ends ? RECORD_FAILURE : is_loss ? RECORD_LOSS : RECORD_REPORT;
    report(channel, kind, error->message, error->traceback);
    if (error->fatal && channel->loop) lh_stop(channel->loop);
}

// Runs the "exit" handlers, which may fail too, and returns the status that the script has earned.
static int finish(const WorkerChannel *channel, int status) {
    if (channel->loop) status = lh_finish(channel->loop, status);
    return status ? status : channel->has_failed;
}

// A worker pays for no hook until this sets one.
static void interrupt(void *data) {
    lh_loop *loop = ((WorkerChannel *)data)->loop;
    if (loop) state_interrupt(loop);
}

// In a worker, os.exit ends the thread and not the process.
static int worker_exit(lua_State *L) {
    WorkerChannel *channel = lua_touserdata(L, lua_upvalueindex(1));
    int status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_optinteger(L, 1, 0);
    int earned = finish(channel, status);
    // An "exit" handler's own call has the last word.
    if (!channel->has_exited) channel->status = lua_isnoneornil(L, 1) ? earned : status;
    channel->has_exited = true;
    channel->stopping = true;
    interrupt(channel);
    return 0;
}

// Sets up the new state, and runs the script up to its first await.
static int boot(lua_State *L) {
    WorkerChannel *channel = lua_touserdata(L, 1);
    state_open_libraries(L);
    lh_loop *loop = lh_attach(
        L, &(lh_config){.profile = channel->profile, .on_error = on_error, .user = channel});
    if (!loop || !lh_open_io(loop)) return luaL_error(L, "not enough memory");
    Backend *io = backend_open(L);
    io->in_worker = true;
    io->is_finishing = &channel->is_finishing;
    port_push_parent(L, io, channel);
    lua_setfield(L, LUA_REGISTRYINDEX, PARENT_KEY);

    if (channel->open_kit) {
        lua_pushcfunction(L, channel->open_kit);
        lua_call(L, 0, 0);
    }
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

static void run_loop(WorkerChannel *channel) {
    if (!channel->stopping && !channel->is_over) lh_run(channel->loop);
    if (channel->is_over && !channel->stopping && !lh_shutdown(channel->loop, GRACE_MS) &&
        !channel->stopping)
        report(channel, RECORD_REPORT, "gave up on deferred clean-up", "");
    if (channel->stopping) return;
    int status = finish(channel, channel->has_failed);
    if (!channel->stopping) channel->status = status;
}

static void worker_thread(void *data) {
    WorkerChannel *channel = data;
    thread_accept(&channel->interruption);
    lua_State *L = state_new();
    if (L) {
        lua_pushcfunction(L, boot);
        lua_pushlightuserdata(L, channel);
        if (lua_pcall(L, 1, 0, 0) == LUA_OK)
            run_loop(channel);
        else if (!channel->stopping)
            report(channel, RECORD_FAILURE, luaL_optstring(L, -1, "cannot start"), "");
        channel->loop = NULL;
        channel->has_failed = false;
        state_close(L); // a write may still fail here
        if (channel->status == 0) channel->status = channel->has_failed;
    } else {
        report(channel, RECORD_FAILURE, "not enough memory", "");
    }
    record_queue_end(&channel->to_parent);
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

    WorkerChannel *channel = port_push_worker(L, io);
    channel->status = 1; // unless it ends by itself
    channel->profile = lh_get_profile(io->loop);
    lua_getfield(L, LUA_REGISTRYINDEX, KIT_KEY);
    channel->open_kit = lua_tocfunction(L, -1);
    lua_pop(L, 1);
    channel->interruption = (Interruption){interrupt, channel};
    uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = STACK_SIZE};
    int error = bytes_append(&channel->start, start, size)
                    ? uv_thread_create_ex(&channel->thread, &options, worker_thread, channel)
                    : UV_ENOMEM;
    channel->has_thread = !error;
    if (error) {
        push_system_error(L, error, "start worker", lua_tostring(L, 1));
        report(channel, RECORD_FAILURE, luaL_tolstring(L, -1, NULL), "");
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
