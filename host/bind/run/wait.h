// The first half of poll: where a drive sleeps, and gathers what other threads and the back end
// have.
#ifndef BIND_RUN_WAIT_H
#define BIND_RUN_WAIT_H

#include "bind/base/runtime.h"

// How far a drive goes.
typedef struct Limits {
    int64_t jobs;
    Time span;        // of real time, or NEVER
    bool sleeps;      // else it returns where it would
    bool gives_up;    // it returns instead of sleeping for ever with nothing outside to wait for
    bool exits;       // it calls the "beforeExit" handlers
    bool endless;     // work that keeps no loop alive runs too
    Time *sleep_left; // if not NULL, the real time that it may still sleep
    const Scope *while_ending; // if not NULL, it ends when that scope's stop is over
} Limits;

// False if the drive ends here, with `status`.
bool wait_in_poll(Runtime *rt, lua_State *L, Loop *loop, const Limits *limits, lh_status *status);

#endif
