// The timer store. Timers of one delay fall due in the order in which they were armed, so each
// delay has a plain list, a group, and only the groups are in a heap. It never reads a clock.
#ifndef CORE_TIMERS_H
#define CORE_TIMERS_H

#include "core/tasks.h"

typedef struct TimerGroup {
    // Clearing a group's first timer leaves this too early. It is put right at the top of the heap,
    // which keeps clearing O(1), and is also how Node comes by its order for late timers.
    Time deadline;
    int64_t delay;
    TaskRef list;
} TimerGroup;

typedef struct Timers {
    TaskPool *pool;
    TimerGroup *heap; // one block with the buckets
    TaskRef *buckets; // the groups' lists, by delay
    uint32_t count, capacity;
    // The groups from here on are not in heap order yet. Many a time-out is cleared before anybody
    // asks what is due, and then costs the heap nothing.
    uint32_t ordered;
} Timers;

bool timers_grow(Timers *timers);
void timers_destroy(Timers *timers);

// Makes room for one more group. False if memory ran out.
static inline bool timers_reserve(Timers *timers) {
    return LIKELY(timers->count < timers->capacity) || timers_grow(timers);
}

// Adds a task whose deadline is set. Needs timers_reserve, and room for one task in the pool.
void timers_add(Timers *timers, TaskRef ref, int64_t delay);
void timers_remove(Timers *timers, TaskRef ref);

// The list of the timers that have this delay, or 0.
TaskRef timers_group(const Timers *timers, int64_t delay);

void timers_order_new(Timers *timers);

// Whether a group's place in the heap is at `now` or before.
static inline bool timers_may_be_due(Timers *timers, Time now) {
    if (timers->ordered < timers->count) timers_order_new(timers);
    return timers->count && timers->heap->deadline <= now;
}

// The group with the earliest deadline, or NULL. Of two that tie, the one with the longer delay was
// armed first. A group whose first timer is due at `settle_for` is taken as it stands in the heap;
// pass -1 for the exact answer.
const TimerGroup *timers_earliest(Timers *timers, Time settle_for);

// The earliest deadline above `after` and up to `limit`, or NEVER. `position` is in the heap: 0.
Time timers_due_after(Timers *timers, uint32_t position, Time after, Time limit);

#endif
