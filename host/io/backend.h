// The back end that the poll phase waits on: one libuv loop for each Lua state that opted in.
//
// libuv's callbacks never touch Lua. They queue a job's task (job.h), and that does the rest.
// Errors are libuv's negative codes, which on Unix are -errno.
#ifndef IO_BACKEND_H
#define IO_BACKEND_H

#include "io/bytes.h"
#include "io/lookout.h"
#include "loophost.h"

#include <lauxlib.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

enum { SCRATCH_SIZE = 64 * 1024 };

// A userdata that the registry keeps, so its memory outlasts every finalizer.
typedef struct Backend {
    lh_loop *loop; // NULL once the loop is freed
    uv_loop_t uv;
    uv_timer_t deadline;
    uv_async_t wakeup;
    atomic_bool started; // libuv is set up
    atomic_bool woken;   // a wake-up came before that
    // From lh_open_io. Without one, Ctrl-C is the stock interpreter's, which does not wake us.
    bool has_host;
    bool in_worker;
    char *scratch; // where every socket and pipe is read to
    Bytes encoded; // where every message is made
    struct SignalWatch *signals;
    Lookout lookout;
} Backend;

// The state's back end, which this makes and starts if need be. Raises if it cannot.
Backend *backend_open(lua_State *L);

// Pushes a module's table. Its functions find the back end with backend_get.
Backend *backend_new_module(lua_State *L, const luaL_Reg *functions);

static inline Backend *backend_get(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static inline void backend_check(lua_State *L, const Backend *io) {
    if (!io->loop) luaL_error(L, "the loop has been freed");
}

// Handles other than the back end's own come from malloc, so that their owner can go before libuv
// is done with them. This one makes `fd` non-blocking, and fails with UV_EPERM for a plain file.
int handle_new_poll(Backend *io, int fd, void *owner, uv_poll_t **handle);

// Closes and frees a handle, or does nothing with NULL. It makes no more callbacks.
void handle_close(void *handle);

// lh_backend.watch, once libuv has started.
bool signals_watch(Backend *io, const char *name, bool wanted);

// "SIGINT" for SIGINT and back; 0 or NULL for what has no name.
int signal_number(const char *name);
const char *signal_name(int number);

LH_API int luaopen_loophost_fs(lua_State *L);
LH_API int luaopen_loophost_net(lua_State *L);
LH_API int luaopen_loophost_process(lua_State *L);
LH_API int luaopen_loophost_worker(lua_State *L);

#endif
