// Stops a script from outside, for the watchdog and for lh_interrupt. Once an abort is under way, a
// count hook raises at every instruction, so no pcall can hold on; the outermost entry reports it.
#ifndef BIND_BASE_WATCHDOG_H
#define BIND_BASE_WATCHDOG_H

#include "bind/base/hooks.h"

#include <stdatomic.h>

#define INSTRUCTIONS_PER_CHECK 1000
#define MOST_STRIKES 3 // against an interval

typedef enum Abort {
    ABORT_NONE,
    ABORT_WATCHDOG, // one job has run too long
    ABORT_INTERVAL, // the same, and it was an interval that is now cleared
    ABORT_RUNAWAY,  // a checkpoint has run too long
    ABORT_INTERRUPT,
    ABORT_SCENARIO
} Abort;

// How long the checkpoint has gone on: see run/runaway.c.
typedef struct Runaway {
    uint64_t rounds, round_end, round_size;
    unsigned growths;                // rounds in a row that were larger than the one before
    Time spent, looked_at;           // real time, in steps
    Time round_began, longest_round; // as parts of `spent`
    Time host_time;                  // as the checkpoint began
    uint64_t stops, stop_until;      // how many rounds were last stopped, and up to which
    // Owners of jobs. They have no reference, and are only compared.
    const Scope *running, *leader, *blamed;
    Time lead;      // of the leader, in time used
    bool is_untold; // the stop that is under way has yet to be reported
} Runaway;

typedef struct Watchdog {
    Abort abort; // that is under way
    atomic_bool interrupted;
    atomic_bool interrupts_soon; // at the end of the checkpoint: see lh_interrupt_soon
    atomic_bool spares_cleanup;  // `interrupted` lapses if it finds clean-up running
    _Atomic(uintptr_t) thread;   // on which scripts last ran
    Time limit, job_started;     // for one job, in real time; 0 is none, and not yet
    Time busy_limit, busy_since; // for one job of a scenario, in processor time
    bool is_condemned;           // the running job keeps a checkpoint from ending
    Time closing_until;          // an interrupt lets <close> handlers run until then
    uint64_t interrupts;         // that have struck
    Scope *culprit;              // that was running as the watchdog struck, with a reference
    Runaway runaway;
    lh_id suspect; // the interval whose callback or checkpoint is running
    unsigned suspects_strikes;
    bool has_debug_library; // so that a script may have set a hook
    ToolHook tool;          // of the main thread
    Time tool_since;        // when the call of a tool's hook that is running was last timed, or 0
} Watchdog;

// Whether a job is being stopped for a runaway that has been reported. There may be a million of
// them, so their errors get no traceback and a fixed text.
static inline bool is_ending_runaway(const Watchdog *watchdog) {
    return watchdog->abort == ABORT_RUNAWAY && !watchdog->runaway.is_untold;
}

// The second is for a runtime that has closed, and gives the main thread back to its tool.
void watchdog_start(Runtime *rt, double limit_ms);
void watchdog_stop(Runtime *rt);

// Aborts any job that runs on L, or is started from it, and takes more processor time than `limit`;
// 0 is none. Returns the limit before.
Time watchdog_limit_scenario(Runtime *rt, lua_State *L, Time limit);

// If that abort is under way, ends it and pushes the traceback of where the job was.
bool watchdog_take_scenario_abort(Runtime *rt, lua_State *L);

// Makes the next instruction of `thread` ask whether to stop. Safe in a signal handler.
void watchdog_alert(lua_State *thread);

// Gives `thread` the watchdog's hook, beside its tool's, if there is a limit; and else none.
void watchdog_relax(Runtime *rt, lua_State *thread);

// Whether it is the watchdog's hook alone, or the one that also calls a tool's.
bool is_watchdog_hook(lua_Hook hook);
bool is_shared_hook(lua_Hook hook);

// Stops the job that is about to run on L, at its first instruction.
void watchdog_condemn(Runtime *rt, lua_State *L);

// Whether a script that starts now must stop.
static inline bool watchdog_is_due(Watchdog *watchdog) {
    return watchdog->abort || watchdog->is_condemned || atomic_load(&watchdog->interrupted);
}

// For a C function that takes long: raises if the script must stop.
void watchdog_check(Runtime *rt, lua_State *L);

// Whether an interrupt still lets the <close> handlers of the async function on L run.
bool interrupt_lets_close(Runtime *rt, const lua_State *L);

// Raises the error of the abort that is under way.
_Noreturn void raise_abort(Runtime *rt, lua_State *L);

// Turns an interrupt that found no running script into an abort.
void abort_if_interrupted(Runtime *rt);

// For lh_interrupt.
void watchdog_interrupt(Runtime *rt);

// Pushes what an abort says.
void push_abort_message(const Runtime *rt, lua_State *L, Abort abort);

// Whether the value is the error of a runaway, which has been reported once already.
bool is_runaway_error(lua_State *L, int index);

// Ends the abort that is under way, and returns it.
Abort watchdog_end_abort(Watchdog *watchdog);

// As the host calls in, with no other call of it under way.
static inline void watchdog_enter(Watchdog *watchdog) {
    atomic_store_explicit(&watchdog->thread, system_thread_id(), memory_order_relaxed);
    watchdog->job_started = 0;
}

// The jobs of a scenario all count as one of the base loop.
static inline void watchdog_begin_job(Watchdog *watchdog, bool is_in_scenario) {
    if (!is_in_scenario) watchdog->job_started = 0;
    watchdog->busy_since = watchdog->tool_since = 0;
    watchdog->is_condemned = false;
}

#endif
