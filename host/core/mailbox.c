#include "core/mailbox.h"

#include <stddef.h>

void mailbox_init(Mailbox *mailbox) {
    atomic_init(&mailbox->posted, NULL);
    mailbox->collected = NULL;
    sem_init(&mailbox->bell, 0, 0);
}

void mailbox_destroy(Mailbox *mailbox) { sem_destroy(&mailbox->bell); }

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

void mailbox_ring(Mailbox *mailbox) {
    // A loop that never sleeps would let the rings pile up.
    int rings = 0;
    sem_getvalue(&mailbox->bell, &rings);
    if (rings <= 0) sem_post(&mailbox->bell);
}

void mailbox_sleep(Mailbox *mailbox, Time span) {
    struct timespec until = time_to_timespec(time_add(system_time(), span));
    sem_clockwait(&mailbox->bell, CLOCK_MONOTONIC, &until);
}
