// What loophost keeps for one Lua state.
//
// Two rules hold throughout host/bind. Any Lua call that allocates can raise, so allocate first and
// link afterwards. Such a call can also run a finalizer, which is a script that may use the loop,
// so look at the loop's state only after it.
#ifndef BIND_RUNTIME_H
#define BIND_RUNTIME_H

#include "core/ids.h"
#include "core/mailbox.h"
#include "core/schedule.h"
#include "loophost.h"

#include <lauxlib.h>
#include <pthread.h>

typedef struct lh_loop Runtime;
typedef struct Loop Loop;

// All work belongs to a scope, and through it to a loop. A scope is a userdata, but for the root of
// the base loop, for which nil stands.
typedef struct Scope {
    Loop *loop;
    struct Scope *parent;
    size_t holds;   // its jobs and tasks, and the calls that are running in it
    TaskRef anchor; // while there are holds: its task in its parent, and its list of held tasks
    TaskRef first, last; // its tasks
    int depth;
    bool cancelled, paused;
} Scope;

// A first-in, first-out queue of Lua values: see values.h.
typedef struct ValueQueue {
    struct Segment *head, *tail, *spare;
    int room; // in the tail
} ValueQueue;

// A state has a base loop, and a fresh one for each scenario of a spec that is running.
struct Loop {
    Scope root;
    Schedule schedule;
    ValueQueue values[JOB_QUEUES]; // those of the jobs in the schedule's rings
    ValueQueue changed;            // observers that have changes to deliver
    size_t changed_count;
    bool will_notify;    // their microtask is queued
    ValueQueue failures; // errors that no script handled
    size_t failure_count;
    bool out_of_memory; // a failure for which there was no room
    bool raises;        // a call from Lua is driving it, and takes the failures
    bool said_before_exit;
    bool ran_out; // a scenario has ended by itself, so what is still pending would never settle
    TaskRef next_frame; // the task behind nextFrame, while the schedule has begun this many frames:
    uint64_t next_frame_number;
    unsigned next_frame_callers;
    Time patience; // of a scenario: the real time that it may still sleep
    Loop *next;
};

// A resume, a drive or a clean-up that is on the C stack.
typedef struct Frame {
    struct Frame *parent;
    lua_State *thread; // of the async function; NULL for the other two
    lua_State *from;   // has the function's promise at `promise_index`
    int promise_index;
    struct Promise *promise;
    struct Drive *drive; // if the function is that drive's job, and not called by another
    bool awaiting, cleaning;
    int depth;
    uintptr_t stack_base;
} Frame;

typedef enum Abort { ABORT_NONE, ABORT_WATCHDOG, ABORT_INTERRUPT, ABORT_SCENARIO } Abort;

// Lua values that the runtime keeps on the stack of a thread that never runs.
typedef enum ShelfSlot {
    SHELF_RUNTIME = 1,
    SHELF_THREADS, // keeps the threads that store values
    SHELF_MODULE,
    SHELF_PROMISE_TABLE,
    SHELF_PROMISE_META,
    SHELF_SCOPE_META,
    SHELF_TARGET_META,
    SHELF_ERROR_META,
    SHELF_WEAK_KEYS_META,
    SHELF_AND_THEN,
    SHELF_INDEX,
    SHELF_NONFATAL,
    SHELF_NO_MEMORY,
    SHELF_LUA_MESSAGES,
    SHELF_CANCELLATION,
    SHELF_HANDLERS, // the event target behind loophost.on
    SHELF_SIGNALS,  // the set of those that the back end watches
    SHELF_ORIGINS,
    SHELF_TRACER,
    SHELF_RACES, // those of the base loop
    SHELF_MAIN,  // the promise of the host's main script
    SHELF_ABORT_TRACE,
    SHELF_ERROR_MESSAGE,
    SHELF_ERROR_TRACEBACK,
    SHELF_SLOTS = SHELF_ERROR_TRACEBACK // tracebacks of errors in flight are stacked above
} ShelfSlot;

struct lh_loop {
    bool closed;
    atomic_bool attention; // makes a drive look up from its jobs
    Scope *scope;          // the current one
    Frame *volatile frame; // the innermost; a signal handler reads it
    struct Tracer *tracer;
    lua_State *main, *shelf;
    lua_State *spare_threads;
    int spare_thread_count;
    int traces_in_flight;
    TaskPool tasks;
    Ids ids;
    Loop base;
    uint64_t listeners_made;
    uint32_t last_serial;      // of a task
    lua_Integer waiters_spent; // how often something happened that may have made waiters useless

    int entries; // drives and calls from the host that are running
    bool stopping;
    Abort abort;
    atomic_bool interrupted;
    _Atomic(pthread_t) thread;
    Time watchdog, job_started;
    Time busy_limit, busy_since; // the same for a scenario's job, in processor time

    lh_config config;
    lh_error last_error;
    bool made_by_require;
    struct Native *natives, *spare_natives;
    int natives_running, spare_native_count;
    size_t hold_count;
    bool watches_signals;
    Mailbox mailbox;
    lh_backend backend;
    atomic_bool has_backend;
};

// Pushes the state's runtime and returns it, or pushes nil.
Runtime *runtime_push(lua_State *L);

// Makes the state's runtime, which it must not have yet. May raise.
Runtime *runtime_new(lua_State *L, const lh_config *config);

// Releases what belongs to the host. The rest stays valid for the calls that are still running, and
// goes with the runtime's userdata.
void runtime_close(Runtime *rt);

_Noreturn void raise_closed(lua_State *L);
_Noreturn void raise_no_memory(lua_State *L);

// Adds functions to the table on top, each with the runtime as its first upvalue.
void runtime_set_functions(Runtime *rt, lua_State *L, const luaL_Reg *functions);

// Puts a metatable on the shelf. Either list of functions may be NULL.
void runtime_add_class(Runtime *rt, lua_State *L, ShelfSlot slot, const char *name,
                       const luaL_Reg *methods, const luaL_Reg *metamethods);

// The userdata at `index` if it has the metatable of `slot`, else NULL.
void *runtime_to_object(Runtime *rt, lua_State *L, int index, ShelfSlot slot);

// For a function that was added with runtime_set_functions, or has SHELF_RUNTIME as its first
// upvalue.
static inline Runtime *runtime_of(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    if (UNLIKELY(rt->closed)) raise_closed(L);
    return rt;
}

static inline Loop *current_loop(const Runtime *rt) { return rt->scope->loop; }

static inline void call_attention(Runtime *rt) {
    atomic_store_explicit(&rt->attention, true, memory_order_release);
}

static inline bool needs_attention(Runtime *rt) {
    return atomic_load_explicit(&rt->attention, memory_order_relaxed);
}

static inline void shelf_push(Runtime *rt, lua_State *L, ShelfSlot slot) {
    lua_pushvalue(rt->shelf, (int)slot);
    lua_xmove(rt->shelf, L, 1);
}

// Pops the value.
static inline void shelf_set(Runtime *rt, lua_State *L, ShelfSlot slot) {
    lua_xmove(L, rt->shelf, 1);
    lua_replace(rt->shelf, (int)slot);
}

static inline void shelf_set_metatable(Runtime *rt, lua_State *L, ShelfSlot slot) {
    shelf_push(rt, L, slot);
    lua_setmetatable(L, -2);
}

#endif
