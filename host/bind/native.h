// The host's callbacks. The runtime lists them all, so that each is released exactly once.
#ifndef BIND_NATIVE_H
#define BIND_NATIVE_H

#include "bind/runtime.h"

typedef struct Native {
    Letter letter; // while it is in the mailbox
    struct Native *prev, *next;
    lh_callback callback;
    const char *what; // of a hold
} Native;

// From any thread. If memory ran out, releases the callback and returns NULL.
Native *native_new(lh_callback callback);

// Lists a new native; NULL passes through.
Native *native_adopt(Runtime *rt, Native *native);

void native_free(Runtime *rt, Native *native);

// Pops `count` values and runs the callback on them; an error is reported as uncaught. With `once`,
// it is released as soon as it returns.
void native_run(Runtime *rt, lua_State *L, Native *native, int count, bool once);

// Ends a hold whose work is no longer wanted, and tells the host. Its promise, if any, is rejected.
void hold_cancel(Runtime *rt, lua_State *L, TaskRef hold);

// Waits on the back end, which there must be.
void natives_poll(Runtime *rt, Time span);

// Turns what other threads have posted into tasks.
void natives_collect_mail(Runtime *rt, lua_State *L);

void natives_release_all(Runtime *rt);
void natives_free_all(Runtime *rt);

#endif
