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

static inline bool timers_have_room(const Timers *timers) {
    return timers->count < timers->capacity;
}

// Makes room for one more group. False if memory ran out.
static inline bool timers_reserve(Timers *timers) {
    return timers_have_room(timers) || timers_grow(timers);
}

// Only the part of a delay above the table's size, a power of two, is hashed. So a run of delays
// gets a run of buckets, with few collisions and few misses of the cache.
static inline TaskRef *timers_bucket(const Timers *timers, int64_t delay) {
    uint64_t size = 2 * (uint64_t)timers->capacity;
    uint64_t hash = ((uint64_t)delay & -size) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    return &timers->buckets[((uint64_t)delay + (hash * size >> 32)) & (size - 1)];
}

ALWAYS_INLINE TaskRef timers_search(const Timers *timers, const TaskRef *bucket, int64_t delay) {
    TaskRef list = *bucket;
    while (list && (int64_t)task_at(timers->pool, list)->delay != delay)
        list = task_at(timers->pool, list)->next_in_bucket;
    return list;
}

// The list of the timers that have this delay, or 0.
static inline TaskRef timers_group(const Timers *timers, int64_t delay) {
    return timers->count ? timers_search(timers, timers_bucket(timers, delay), delay) : 0;
}

// Adds a task whose deadline is set. Needs timers_reserve, and room for one task in the pool.
ALWAYS_INLINE void timers_add(Timers *timers, TaskRef ref, Task *task, int64_t delay) {
    TaskRef *bucket = timers_bucket(timers, delay), list = timers_search(timers, bucket, delay);
    if (list) {
        list_insert(timers->pool, list, ref, task);
        return;
    }
    REQUIRE(timers_have_room(timers));
    Task *head = tasks_take(timers->pool, &list);
    *head = (Task){.prev = ref,
                   .next = ref,
                   .heap_position = timers->count,
                   .next_in_bucket = *bucket,
                   .delay = (uint64_t)delay,
                   .kind = TASK_LIST};
    task->prev = task->next = *bucket = list;
    timers->heap[timers->count++] = (TimerGroup){task->deadline, delay, list};
}

void timers_remove_group(Timers *timers, TaskRef ref);

ALWAYS_INLINE void timers_remove(Timers *timers, const Task *task) {
    if (task->prev == task->next)
        timers_remove_group(timers, task->next);
    else
        list_remove(timers->pool, task);
}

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
