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

// If memory ran out, these release the callback and return NULL. The second is for any thread, and
// leaves the listing to whoever collects the mail.
Native *native_new(Runtime *rt, lh_callback callback);
Native *native_new_letter(lh_callback callback);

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
