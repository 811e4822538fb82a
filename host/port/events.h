// Closing libuv's handles, waiting for it from outside, and what the process as a whole does to the
// I/O.
#ifndef PORT_EVENTS_H
#define PORT_EVENTS_H

#include <stdbool.h>
#include <stdlib.h>
#include <uv.h>

static inline void free_handle(uv_handle_t *handle) { free(handle); }

// Closes and frees a handle from malloc, or does nothing with NULL. It makes no more callbacks.
static inline void handle_close(void *handle) {
    if (handle) uv_close(handle, free_handle);
}

// Waits up to `ms`, or with no limit if that is negative, and says whether the loop may have work.
// Unlike uv_run it runs nothing, so any thread may call it; it takes fractions of a millisecond
// where the system does; and it ends when Ctrl-C may have come.
bool events_wait(uv_loop_t *uv, double ms);

// uv_thread_create, for a thread on which no signal lands: those are for the host's threads.
int thread_start_deaf(uv_thread_t *thread, void (*run)(void *data), void *data);

// Has `run` called if this thread calls exit(), until the result is given to exit_hook_remove.
// NULL if that cannot be done.
typedef struct ExitHook ExitHook;
ExitHook *exit_hook_add(void (*run)(void *data), void *data);
void exit_hook_remove(ExitHook *hook);

#endif
