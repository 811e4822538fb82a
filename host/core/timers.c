#include "core/timers.h"

#include <string.h>

#define FIRST_CAPACITY 8
#define KEPT_CAPACITY 4096
#define BYTES_PER_GROUP (sizeof(TimerGroup) + 2 * sizeof(TaskRef))

static void add_to_bucket(Timers *timers, const TimerGroup *group) {
    TaskRef *bucket = timers_bucket(timers, group->delay);
    task_at(timers->pool, group->list)->next_in_bucket = *bucket;
    *bucket = group->list;
}

static bool resize(Timers *timers, uint32_t capacity) {
    const Memory *memory = &timers->pool->memory;
    TimerGroup *heap = memory_new(memory, capacity * BYTES_PER_GROUP);
    if (!heap) return false;
    if (timers->count) memcpy(heap, timers->heap, timers->count * sizeof *heap);
    memory_free(memory, timers->heap, timers->capacity * BYTES_PER_GROUP);
    timers->heap = heap;
    timers->capacity = capacity;
    timers->buckets = memset(heap + capacity, 0, 2 * sizeof(TaskRef) * capacity);
    for (uint32_t i = 0; i < timers->count; i++) add_to_bucket(timers, &heap[i]);
    return true;
}

bool timers_grow(Timers *timers) {
    if (timers->capacity > UINT32_MAX / 8) return false;
    return resize(timers, timers->capacity ? 2 * timers->capacity : FIRST_CAPACITY);
}

void timers_destroy(Timers *timers) {
    memory_free(&timers->pool->memory, timers->heap, timers->capacity * BYTES_PER_GROUP);
    *timers = (Timers){.pool = timers->pool};
}

static bool precedes(const TimerGroup *a, const TimerGroup *b) {
    return a->deadline < b->deadline || (a->deadline == b->deadline && a->delay > b->delay);
}

static void put(Timers *timers, uint32_t position, const TimerGroup *group) {
    timers->heap[position] = *group;
    task_at(timers->pool, group->list)->heap_position = position;
}

// Puts `group` in the heap, starting from the hole at `position`. With four children to a parent,
// the heap is half as deep as a binary one.
static void sift(Timers *timers, uint32_t position, TimerGroup group) {
    TimerGroup *heap = timers->heap;
    for (uint32_t parent; position > 0; position = parent) {
        parent = (position - 1) / 4;
        if (!precedes(&group, &heap[parent])) break;
        put(timers, position, &heap[parent]);
    }
    for (uint32_t first; (first = 4 * position + 1) < timers->ordered;) {
        uint32_t least = first, end = first + 4 < timers->ordered ? first + 4 : timers->ordered;
        for (uint32_t child = first + 1; child < end; child++)
            if (precedes(&heap[child], &heap[least])) least = child;
        if (!precedes(&heap[least], &group)) break;
        put(timers, position, &heap[least]);
        position = least;
    }
    put(timers, position, &group);
}

void timers_order_new(Timers *timers) {
    while (timers->ordered < timers->count) {
        uint32_t position = timers->ordered++;
        sift(timers, position, timers->heap[position]);
    }
}

void timers_remove_group(Timers *timers, TaskRef ref) {
    Task *list = task_at(timers->pool, ref);
    TaskRef *link = timers_bucket(timers, (int64_t)list->delay);
    while (*link != ref) link = &task_at(timers->pool, *link)->next_in_bucket;
    *link = list->next_in_bucket;
    uint32_t hole = list->heap_position;
    if (hole < timers->ordered) {
        if (hole != --timers->ordered) sift(timers, hole, timers->heap[timers->ordered]);
        hole = timers->ordered;
    }
    if (hole != --timers->count) put(timers, hole, &timers->heap[timers->count]);
    tasks_free(timers->pool, ref);
    if (timers->capacity > KEPT_CAPACITY && timers->count <= timers->capacity / 16)
        resize(timers, timers->capacity / 8);
}

const TimerGroup *timers_earliest(Timers *timers, Time settle_for) {
    timers_order_new(timers);
    while (timers->count) {
        TimerGroup top = timers->heap[0];
        Time deadline = task_at(timers->pool, list_first(timers->pool, top.list))->deadline;
        if (deadline <= top.deadline || deadline <= settle_for) return timers->heap;
        top.deadline = deadline;
        sift(timers, 0, top);
    }
    return NULL;
}

Time timers_due_after(Timers *timers, uint32_t position, Time after, Time limit) {
    timers_order_new(timers);
    if (position >= timers->count || timers->heap[position].deadline > limit) return NEVER;
    Time due = NEVER;
    TaskRef list = timers->heap[position].list;
    for (TaskRef ref = list; due == NEVER && (ref = task_at(timers->pool, ref)->next) != list;)
        if (task_at(timers->pool, ref)->deadline > after)
            due = task_at(timers->pool, ref)->deadline;
    for (uint32_t child = 4 * position + 1; child <= 4 * position + 4; child++)
        due = time_min(due, timers_due_after(timers, child, after, limit));
    return due > limit ? NEVER : due;
}
