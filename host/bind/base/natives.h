// The host's callbacks. They are all in one list, so that each is released exactly once.
#ifndef BIND_BASE_NATIVES_H
#define BIND_BASE_NATIVES_H

#include "bind/base/common.h"
#include "bind/base/line.h"
#include "core/mailbox.h"
#include "core/tasks.h"

typedef struct Native {
    Letter letter; // while it is in the mailbox
    struct Native *prev, *next;
    lh_callback callback;
    lh_id owner; // of a task: the hold that it was queued for, or 0
    bool is_running;
    bool is_spent; // it was freed while it ran, which takes effect when it returns

    // The rest is of a hold.
    bool has_starter;       // in SHELF_HOLD_STARTERS
    bool is_unrefed;        // by lh_set_ref
    bool lingers;           // its work takes time to end,
    bool outlasts_timeouts; // and only a stop of its scope asks it to
    bool is_ending;         // it has been asked
    TaskRef hold;
    const char *what;
    const lh_request *request; // or NULL
    uint64_t age;              // among all requests
    Place offer;               // in the agenda, after lh_offer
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

// Releases the callback, or for one that is running has native_run do so.
void native_free(Natives *natives, Native *native);

// Releases every callback that is not running. The records stay valid until natives_destroy.
void natives_close(Natives *natives);
void natives_destroy(Natives *natives);

#endif
