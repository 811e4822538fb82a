// What loophost keeps for one Lua state.
#ifndef BIND_BASE_RUNTIME_H
#define BIND_BASE_RUNTIME_H

#include "bind/base/activation.h"
#include "bind/base/coroutines.h"
#include "bind/base/host.h"
#include "bind/base/loop.h"
#include "bind/base/natives.h"
#include "bind/base/watchdog.h"
#include "core/ids.h"

// Lua values that the runtime keeps on the stack of a thread that never runs.
typedef enum ShelfSlot {
    SHELF_NIL = 1,
    SHELF_RUNTIME,
    SHELF_THREADS, // keeps the threads that store values
    SHELF_MODULE,
    SHELF_PROMISE_TABLE_META,
    SHELF_PROMISE_META,
    SHELF_SCOPE_META,
    SHELF_TARGET_META,
    SHELF_ERROR_META,
    SHELF_LIST_META,
    SHELF_DEFER_META,
    SHELF_CHANNEL_META,
    SHELF_SEMAPHORE_META,
    SHELF_PERMIT_META,
    SHELF_WATCH_META,
    SHELF_WEAK_KEYS_META,
    SHELF_AND_THEN,
    SHELF_AWAIT,
    SHELF_CLOSE,
    SHELF_INDEX,
    SHELF_N,
    SHELF_NONFATAL,
    SHELF_NO_MEMORY,
    SHELF_LUA_MESSAGES,
    SHELF_CANCELLATION,
    SHELF_HANDLERS,     // the event target behind loophost.on
    SHELF_SIGNALS,      // the set of those that the back end watches
    SHELF_COROUTINES,   // all of async functions, as weak keys
    SHELF_MAIN_THREADS, // those of the host's main scripts
    SHELF_POOL_TRIMMER,
    SHELF_DEBUG_HOOKS,   // a pack of Lua's own debug.sethook and debug.gethook
    SHELF_UNWINDING,     // the error that unwind_raise raised last
    SHELF_DEFERS,        // for each async function's promise, the newest of its open defers
    SHELF_DETACHED,      // the promise of the last clean-up that nothing waits for
    SHELF_AGENDA,        // the table of `agenda_bag`
    SHELF_AGENDA_VALUE,  // that of one entry, in place of the bag
    SHELF_BLOCKED,       // by address: the promises that a stop ends only after that one
    SHELF_HOLD_STARTERS, // by a hold's Native: what runs its tasks on behalf of its starter
    SHELF_WARNED,        // the set of the warnings that have been given
    SHELF_STARTER,       // of the bound callback that is running
    SHELF_SCRIPT,        // the promise of the main script, once it has opened a `defer`
    SHELF_DONE,          // a promise that is fulfilled with nothing
    SHELF_HOST_SCOPES,   // by address, weakly
    SHELF_ORIGINS,
    SHELF_TRACER,
    SHELF_RACES, // those of the base loop
    SHELF_MAIN,  // the promise of the host's main script
    SHELF_ABORT_TRACEBACK,
    SHELF_ERROR_SCOPE,
    SHELF_ERROR_MESSAGE,
    SHELF_ERROR_TRACEBACK,
    SHELF_SLOTS = SHELF_ERROR_TRACEBACK // tracebacks of errors in flight are stacked above
} ShelfSlot;

// The value that was handed over last, until the next task: see promise/arrival.h.
typedef struct HandedValue {
    bool is_under_way;
    bool is_permit;
    int spare_jobs; // that a step may still run past its budget
    uint64_t age;   // rt->last_age at the hand-over
    int type;       // these three tell the value from others, without keeping it alive
    const void *object;
    lua_Number scalar;
    char receiver[LUA_IDSIZE]; // the source of the function that was given it, and its line
    int receiver_line;
} HandedValue;

struct lh_loop {
    bool closed;
    atomic_bool attention;           // makes a drive look up from its jobs
    Scope *scope;                    // the current one
    Activation *volatile activation; // the innermost; a signal handler reads it
    Observer *observer;
    lua_State *main, *shelf;
    Coroutines coroutines;
    int tracebacks_in_flight;
    TaskPool tasks;
    Ids ids;
    Loop base;
    uint64_t listeners_made;
    uint32_t last_serial;        // of a task
    lua_Integer waiters_spent;   // how often something happened that may have made waiters useless
    uint64_t last_age;           // of a request, a send or an entry of an agenda
    unsigned starved_rejections; // for a lack of memory, since any was handled or judged
    Bag agenda_bag;
    ValueQueue doubts; // promises that may have become wanted or unwanted: see promise/wants.h
    size_t doubt_count;
    HandedValue arrival;
    TaskRef stop_queue;           // the first of the tasks that a stop can go on with
    uint64_t stop_drains;         // how often the whole of that queue has been worked through
    lua_CFunction deferred_close; // the __close of lh_push_deferred_close, or NULL if none was made
    bool has_deferred;            // else no function has a `defer` open
    bool has_requests;            // else no pause can make a request unwanted
    bool has_cancelled;           // else no rejection need look at its waiters
    bool watches_signals;
    Scope *measured; // the scope that is being charged for time,
    Time measured_since;
    Scope *warm; // a deep scope that stays anchored until the host's call ends
    Watchdog watchdog;
    Natives natives;
    Host host;
};

// Pushes the state's runtime and returns it, or pushes nil.
Runtime *runtime_push(lua_State *L);

// Pushes a runtime that has only its shelf, and is closed. `collect` becomes its finalizer.
Runtime *runtime_new(lua_State *L, const lh_config *config, lua_CFunction collect);

// Pops a runtime that is whole, and makes it the state's.
void runtime_open(Runtime *rt, lua_State *L);

// A Lua function, for where a call or a task is needed for its own sake.
int do_nothing(lua_State *L);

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
    host_note_work(&rt->host);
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

static inline void shelf_clear(Runtime *rt, ShelfSlot slot) {
    lua_copy(rt->shelf, SHELF_NIL, (int)slot);
}

static inline void shelf_set_metatable(Runtime *rt, lua_State *L, ShelfSlot slot) {
    shelf_push(rt, L, slot);
    lua_setmetatable(L, -2);
}

// Nothing may raise before activation_leave.
static inline void activation_enter(Runtime *rt, Activation *activation) {
    Activation *parent = activation->parent = rt->activation;
    activation->depth = parent ? parent->depth + 1 : 0;
    activation->stack_base = parent ? parent->stack_base : STACK_POSITION();
    atomic_signal_fence(memory_order_release);
    rt->activation = activation;
}

static inline void activation_leave(Runtime *rt, const Activation *activation) {
    REQUIRE(rt->activation == activation);
    rt->activation = activation->parent;
}

static inline void observer_flush(Runtime *rt, lua_State *L) {
    if (rt->observer) rt->observer->flush(rt, L);
}

// The line of the script that is calling, if anybody wants to know. It may allocate.
static inline Origin origin_here(Runtime *rt, lua_State *L) {
    return UNLIKELY(rt->observer) ? origin_find(rt, L) : 0;
}

static inline bool is_base_root(const Runtime *rt, const Scope *scope) {
    return scope == &rt->base.root;
}

static inline Task *task_of(const Runtime *rt, TaskRef ref) { return task_at(&rt->tasks, ref); }

static inline lua_State *task_store(const Runtime *rt, TaskRef ref) {
    return task_page(&rt->tasks, ref)->values;
}

static inline int task_slot(TaskRef ref) { return (int)(ref % PAGE_TASKS) + 1; }

ALWAYS_INLINE void task_push_value(Runtime *rt, lua_State *L, TaskRef ref) {
    lua_State *store = task_store(rt, ref);
    lua_pushvalue(store, task_slot(ref));
    lua_xmove(store, L, 1);
}

// The scope must have a reference, as the current one has.
static inline void scope_push(Runtime *rt, lua_State *L, const Scope *scope) {
    REQUIRE(is_base_root(rt, scope) || scope->anchor);
    if (is_base_root(rt, scope))
        lua_pushnil(L);
    else
        task_push_value(rt, L, scope->anchor);
}

// Pushes a table whose keys, or with "v" whose values, are weak.
void push_weak_table(lua_State *L, const char *mode);

#endif
