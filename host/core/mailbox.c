#include "core/mailbox.h"

#include <stddef.h>

void mailbox_init(Mailbox *mailbox) {
    atomic_init(&mailbox->posted, NULL);
    mailbox->collected = NULL;
    bell_init(&mailbox->bell);
}

void mailbox_destroy(Mailbox *mailbox) { bell_destroy(&mailbox->bell); }

bool mailbox_post(Mailbox *mailbox, Letter *letter) {
    Letter *newest = atomic_load(&mailbox->posted);
    do {
        letter->next = newest;
    } while (!atomic_compare_exchange_weak(&mailbox->posted, &newest, letter));
    return newest == NULL;
}

void mailbox_collect(Mailbox *mailbox) {
    if (mailbox->collected) return;
    for (Letter *letter = atomic_exchange(&mailbox->posted, NULL), *next; letter; letter = next) {
        next = letter->next;
        letter->next = mailbox->collected;
        mailbox->collected = letter;
    }
}

Letter *mailbox_take(Mailbox *mailbox) {
    Letter *letter = mailbox->collected;
    mailbox->collected = letter->next;
    return letter;
}
