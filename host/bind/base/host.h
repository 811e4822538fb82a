// What the loop knows of the program around it: its settings, its back end and its mail.
#ifndef BIND_BASE_HOST_H
#define BIND_BASE_HOST_H

#include "bind/base/common.h"
#include "core/mailbox.h"

typedef struct Host {
    lh_config config;
    lh_error last_error;
    bool is_stock;       // there is none: a script has made the loop, with require
    bool run_has_raised; // so the script knows that it has left work undone
    uint64_t failures;   // that have been given to it, but for contained ones
    bool has_finished;   // lh_finish has been called
    int entries;         // drives and calls from the host that are running
    bool stopping;       // they must return
    int calls;           // into the host's callbacks or back end that are running
    size_t hold_count;   // while there are refs, poll asks the back end
    Mailbox mailbox;
    lh_backend backend;
    atomic_bool has_backend;
} Host;

void host_init(Host *host, const lh_config *config);
bool host_set_backend(Host *host, const lh_backend *backend);

// Ends the loop's sleep, or its next one. Safe in a signal handler.
void host_wake(Host *host);

// Bracket a call into the host, so that it is not released under itself.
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
