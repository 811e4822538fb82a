// What other threads and signal handlers may touch: a list of letters, and a way to end a sleep.
#ifndef CORE_MAILBOX_H
#define CORE_MAILBOX_H

#include "core/clock.h"

#include <stdatomic.h>

// The first member of whatever is posted.
typedef struct Letter {
    struct Letter *next;
} Letter;

typedef struct Mailbox {
    _Atomic(Letter *) posted; // newest first
    Letter *collected;        // oldest first; only the owner's thread touches it
    Bell bell;
} Mailbox;

void mailbox_init(Mailbox *mailbox);
void mailbox_destroy(Mailbox *mailbox);

// From any thread. True if the box was empty, in which case the owner must be woken.
bool mailbox_post(Mailbox *mailbox, Letter *letter);

static inline bool mailbox_has_mail(Mailbox *mailbox) {
    return mailbox->collected || atomic_load_explicit(&mailbox->posted, memory_order_relaxed);
}

// Moves what has been posted to `collected`, unless letters are still waiting there.
void mailbox_collect(Mailbox *mailbox);

// The oldest of the collected letters, of which there must be one.
Letter *mailbox_take(Mailbox *mailbox);

#endif
