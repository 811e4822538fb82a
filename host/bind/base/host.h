// What the loop knows of the program around it: its settings, its back end and its mail.
#ifndef BIND_BASE_HOST_H
#define BIND_BASE_HOST_H

#include "bind/base/common.h"
#include "core/mailbox.h"

// How much of each step a scope may use: see work/budget.h.
typedef struct Budget {
    Time limit, used; // a limit of 0 is none
    uint64_t step;    // in which it has used that much
    Scope *next;      // in one of the lists of Budgets
    bool is_listed;
    bool is_held; // paused until the step ends, whatever a script or the host asks for meanwhile
    bool resumes; // at that time; not if a script or the host wants it paused too
} Budget;

typedef struct Budgets {
    uint64_t step;         // counts up
    Scope *overrun, *held; // scopes that have used theirs up: yet to be paused, and paused
} Budgets;

typedef struct Host {
    lh_config config;
    lh_error last_error;
    bool is_stock;         // there is no host: a script has made the loop, with require
    bool run_has_raised;   // so that script knows that it has left work undone
    bool is_driven;        // that script has asked for loophost.driver
    uint64_t failures;     // how many the host has been given, but for contained ones
    bool has_finished;     // lh_finish has been called
    int entries;           // drives and calls from the host that are running
    bool stopping;         // those must return
    int calls;             // into the host's callbacks or back end that are running
    size_t hold_count;     // while there are holds, poll asks the back end
    BellPipe pipe;         // the driver's pollfd
    atomic_bool is_asleep; // the driver's caller waits on that pipe, and has yet to hear of work
    Budgets budgets;
    Mailbox mailbox;
    lh_backend backend;
    atomic_bool has_backend;
} Host;

void host_init(Host *host, const lh_config *config);
bool host_set_backend(Host *host, const lh_backend *backend);

// Ends the loop's sleep, or its next one. Safe in a signal handler.
void host_wake(Host *host);

// Whether new work must take a path that calls host_note_work.
static inline bool host_is_asleep(const Host *host) {
    return atomic_load_explicit(&host->is_asleep, memory_order_relaxed);
}

// For work that is made between two steps, as by a callback of the program's own loop: tells that
// loop, once, that a step may be due. Safe in a signal handler.
static inline void host_note_work(Host *host) {
    if (UNLIKELY(host_is_asleep(host)) && atomic_exchange(&host->is_asleep, false))
        bell_pipe_ring(&host->pipe);
}

// Bracket a call into the host, so that the host's data is not released during the call.
static inline void host_call_begin(Host *host) { host->calls++; }
void host_call_end(Runtime *rt);

// Waits on the back end, which there must be.
void host_poll(Runtime *rt, Time span);

// Closes the runtime, and releases what belongs to the host. The rest stays valid for the calls
// that are still running, and goes with the runtime's userdata.
void host_close(Runtime *rt);

// The same, as the state ends.
void host_destroy(Runtime *rt);

#endif
