// A child process and its descendants, which together are a family. libuv knows nothing of
// descendants, and on Unix hears of an exit only by SIGCHLD, which may be blocked or another
// library's.
#ifndef PORT_CHILD_H
#define PORT_CHILD_H

#include <stdbool.h>
#include <uv.h>

enum { STANDARD_STREAMS = 3 };

typedef struct Family Family;

// What the children of one loop share.
typedef struct ChildSet {
    uv_loop_t *uv;
    // Counts what uv_run has still to finish before the loop may close. Once every family is
    // stopped, that takes a limited time. A detached child does not count.
    int *busy;

    // These are the port's own, and zero at first.
    int count; // that are waited for
    struct Reaper *reaper;
    int low_descriptors[STANDARD_STREAMS], low_count; // see posix/io_spawn.c
} ChildSet;

// What the owner of a family hears, from uv_run.
typedef struct FamilyListener {
    // Called once. One of `status` and `signal` counts. A negative status is an error: the exit is
    // not known.
    void (*on_exit)(void *data, int64_t status, int signal);
    // Called once if the family is stopped: after `on_exit`, when the descendants have gone too.
    void (*on_gone)(void *data);
    void *data;
} FamilyListener;

// Whether the system would hand this program's arguments to a shell, against which no quoting
// protects: on Windows, a batch file.
bool program_needs_shell(const char *file);

// Of the options' flags, only UV_PROCESS_DETACHED counts. Each standard stream is
// UV_IGNORE or UV_INHERIT_FD.
int family_start(ChildSet *children, uv_process_options_t options, FamilyListener listener,
                 Family **result);

int family_pid(const Family *family);

// To the child alone. False once it has exited.
bool family_signal(Family *family, int signal);

// Sends SIGTERM to the child and its descendants, and SIGKILL to those that are left after
// `grace_ms`. It does not wait. Call it once at most, and never for a detached child.
// `input` is our end of the child's input, or NULL: none of them sees that end while it lives.
void family_stop(Family *family, int grace_ms, uv_handle_t *input);

// It stops nothing. Call it after the listener's last call, even once the loop has closed. A
// detached child can be freed while it runs, if the loop is still open.
void family_free(Family *family);

#endif
