// The back end that the poll phase waits on: one libuv loop for each Lua state that opted in.
//
// libuv's callbacks never touch Lua. They queue a job's task (job.h), and that does the rest.
// Errors are libuv's negative codes, which on Unix are -errno.
#ifndef IO_BACKEND_H
#define IO_BACKEND_H

#include "io/bytes.h"
#include "io/list.h"
#include "io/lookout.h"
#include "loophost.h"
#include "port/child.h"
#include "port/events.h"

#include <lauxlib.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <uv.h>

#if UV_VERSION_HEX < 0x012c00
#error "loophost needs libuv 1.44 or later, as it would hang with this one; or build it with IO=0"
#endif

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
    atomic_bool *is_finishing; // of a worker: tells its parent that it is not stuck
    char *scratch;             // where every socket and pipe is read to
    Bytes encoded;             // where every message is made
    struct SignalWatch *signals;
    ChildSet children;
    Lookout lookout;
    ExitHook *exit_hook;

    Bytes reports; // messages for lh_report, each with its zero byte
    bool has_reported;
    int unfinished;     // pieces of work that go on with no promise, and must end before libuv does
    lh_id polling_hold; // has the loop poll for them
    int writes;         // by uv_write, which may raise SIGPIPE inside uv_run
    int streams;        // that have a descriptor
    int fewest_streams; // since the last collection
    int descriptor_limit;

    List endpoints, paired; // of idle.h: the servers, and the streams that have a ticket

    struct Batches *batches; // of batch.h; NULL until a script has written a burst
    struct FileQueue *files; // the calls of loophost.fs that are under way, or NULL
    int quick_stats;         // those since the last poll that did without that queue

    List watches;     // of fs.watch, which share one queue of the system
    int watch_events; // since the last poll

    // For the parts that are not always in use. `look` is called before each wait, and says whether
    // it has queued work.
    struct {
        bool (*look)(struct Backend *io);
        List waits;
        uv_timer_t *timer;
        bool is_planned;
    } readiness;
    struct {
        void (*close)(void *data);
        void (*close_kept)(void *data); // the connections that no request is using
        void (*list_idle)(void *data, void (*tell)(void *user, lh_id hold), void *user);
        void *data;
    } http;
} Backend;

// Pushes the state's back end, and makes it if there is none. It does not start libuv.
int backend_push(lua_State *L);

// The state's back end, which this makes and starts if need be. Raises if it cannot.
Backend *backend_open(lua_State *L);

// Pushes a module's table. Its functions find the back end with backend_get.
Backend *backend_new_module(lua_State *L, const luaL_Reg *functions);

static inline Backend *backend_get(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static inline void backend_check(lua_State *L, const Backend *io) {
    if (!io->loop) luaL_error(L, "the loop has been freed");
}

// Tells the host of a failure that no script can hear of, as soon as that is safe. It may be called
// from anywhere on the loop's thread. `subject` may be NULL.
void backend_report(Backend *io, int error, const char *what, const char *subject);
void backend_report_text(Backend *io, const char *message);

// After a cancel: has the loop poll while there is unfinished work or a report. It keeps nothing
// alive.
void backend_keep_polling(Backend *io);

// Collects garbage streams if descriptors are getting scarce: Lua does not know what they cost.
// `highest` is a descriptor that has just been opened, or 0.
void backend_spare_descriptors(lua_State *L, Backend *io, int highest);

// If `error` is a lack of descriptors, collects them, closes the connections that fetch keeps, and
// returns true.
bool backend_reclaim_descriptors(lua_State *L, Backend *io, int error);

// Handles other than the back end's own come from malloc, so that their owner can go before libuv
// is done with them. This one makes the socket non-blocking.
int handle_new_poll(Backend *io, uv_os_sock_t socket, void *owner, uv_poll_t **handle);

uv_timer_t *timer_new(Backend *io, void *data); // NULL if memory ran out

LH_API int luaopen_loophost_fs(lua_State *L);
LH_API int luaopen_loophost_net(lua_State *L);
LH_API int luaopen_loophost_process(lua_State *L);
LH_API int luaopen_loophost_worker(lua_State *L);
LH_API int luaopen_loophost_http(lua_State *L);

#endif
