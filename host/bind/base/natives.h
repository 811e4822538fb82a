// The host's callbacks. They are all in one list, so that each is released exactly once.
#ifndef BIND_BASE_NATIVES_H
#define BIND_BASE_NATIVES_H

#include "bind/base/common.h"
#include "core/mailbox.h"

typedef struct Native {
    Letter letter; // while it is in the mailbox
    struct Native *prev, *next;
    lh_callback callback;
    const char *what; // of a hold
    bool is_running;
} Native;

typedef struct Natives {
    Native *all, *spare;
    int spare_count;
    bool is_closed; // all have been released
} Natives;

// If memory ran out, these release the callback and return NULL. The second is for any thread, and
// leaves native_adopt to whoever collects the mail.
Native *native_new(Natives *natives, lh_callback callback);
Native *native_new_letter(lh_callback callback);
Native *native_adopt(Natives *natives, Native *native);

void native_free(Natives *natives, Native *native);

// Releases every callback that is not running. The records stay valid until natives_destroy.
void natives_close(Natives *natives);
void natives_destroy(Natives *natives);

#endif
