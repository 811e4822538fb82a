// A child process and its descendants. uv_spawn starts it; libuv knows nothing of descendants, and
// on Unix hears of an exit only by SIGCHLD, which may be blocked or another library's.
#ifndef PORT_CHILD_H
#define PORT_CHILD_H

#include <stdbool.h>
#include <uv.h>

typedef struct Family Family;

// What the children of one loop share.
typedef struct Nursery {
    uv_loop_t *uv;
    // Counts what uv_run has still to finish before the loop may close. Once every family is
    // stopped, that takes a limited time.
    int *busy;
    struct Reaper *reaper; // NULL at first
} Nursery;

// One of `status` and `signal` counts. A negative status is an error: the exit is not known.
typedef void (*OnExit)(void *data, int64_t status, int signal);

// `on_exit` is called once, from uv_run, unless this fails.
int family_start(Nursery *nursery, uv_process_options_t options, OnExit on_exit, void *data,
                 Family **result);

int family_pid(const Family *family);

// To the child alone. False once it has exited.
bool family_signal(Family *family, int signal);

// Sends SIGTERM to the child and its descendants, and SIGKILL to those that are left after
// `grace_ms`. It does not wait, and only the first call counts.
void family_stop(Family *family, int grace_ms);

// Called before family_stop: none of them sees the end of this pipe, their input, while it lives.
void family_hold_input(Family *family, uv_handle_t *pipe);

// After `on_exit`, and even after the loop has closed. It stops nothing.
void family_free(Family *family);

#endif
