// What the loop has on the C stack: drives, resumes of async functions, and clean-ups.
#ifndef BIND_BASE_ACTIVATION_H
#define BIND_BASE_ACTIVATION_H

#include "bind/base/observer.h"

// Where a drive stands, as far as the layers below it must know.
typedef struct Progress {
    Loop *loop;
    int64_t fuel; // jobs that may run before the drive looks at its limits again
    TaskRef task; // that is running
    bool is_noted;
    Note note; // what the observer was told of the running job
} Progress;

typedef struct Activation {
    struct Activation *parent;
    lua_State *thread; // of the async function; NULL for a drive or a clean-up
    lua_State *from;   // has the function's promise at `promise_index`
    int promise_index;
    struct Promise *promise;
    Progress *progress; // of a drive, or of the drive whose job the function is
    bool awaiting;
    bool cleaning; // a stop is unwinding it, so only a `defer` may await
    // Callbacks that are scheduled now carry their starter; one that does is running: see
    // work/starter.h.
    bool tracks_callbacks, has_bound_callback;
    bool in_message_handler;
    int floor; // while the function unwinds: see unwind.c
    int depth;
    uintptr_t stack_base;
} Activation;

// Raises if the C stack has no room for another activation.
void activation_check(const Runtime *rt, lua_State *L);

#endif
