#include "port/events.h"

#include <math.h>

// Ctrl-C is handled on a thread of its own, and so ends no wait.
enum { LONGEST_WAIT_MS = 100 };

// A completion port cannot be looked at, so what is taken from it is put back.
bool events_wait(uv_loop_t *uv, double ms) {
    DWORD size, limit = ms < 0 || ms > LONGEST_WAIT_MS ? LONGEST_WAIT_MS : (DWORD)ceil(ms);
    ULONG_PTR key;
    OVERLAPPED *request = NULL;
    bool came = GetQueuedCompletionStatus(uv->iocp, &size, &key, &request, limit) || request;
    if (came) PostQueuedCompletionStatus(uv->iocp, size, key, request);
    return came;
}

int thread_start_deaf(uv_thread_t *thread, void (*run)(void *data), void *data) {
    return uv_thread_create(thread, run, data);
}

// A DLL hears of exit() only after the other threads are gone, the pool's among them.
ExitHook *exit_hook_add(void (*run)(void *data), void *data) {
    (void)run, (void)data;
    return NULL;
}

void exit_hook_remove(ExitHook *hook) { (void)hook; }
