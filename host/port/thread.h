// What a worker's thread needs of the system, and libuv does not offer.
#ifndef PORT_THREAD_H
#define PORT_THREAD_H

#include <stdbool.h>
#include <uv.h>

// A call that is made while its thread stands still, wherever that was: only then may its Lua hook
// be set. So `run` must be safe in a signal handler. A system call under way goes on afterwards.
typedef struct Interruption {
    void (*run)(void *data);
    void *data;
} Interruption;

// Called by the thread, before any other may interrupt it.
void thread_accept(const Interruption *interruption);

void thread_interrupt(uv_thread_t *thread, const Interruption *interruption);

// Lets a thread run on with nobody to join it. Our code then stays loaded, even if it came in a
// module that lua_close would unload.
void thread_abandon(uv_thread_t *thread);

// Wakes another thread's loop, which polls `heard`. With uv_async, the reader would spin whenever
// it overtakes the writer, and its loop would have to outlive every ring.
typedef struct Doorbell {
    uv_os_sock_t heard, rung;
} Doorbell;

// Returns 0 or one of libuv's codes.
int doorbell_open(Doorbell *bell);
void doorbell_close(const Doorbell *bell);

void doorbell_ring(const Doorbell *bell);
void doorbell_silence(const Doorbell *bell);

#endif
