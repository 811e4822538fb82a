// Finds a task by its id. Ids count up and are never used twice. One whose slot is taken is
// skipped, so the table has no collisions, and a look-up is one read.
#ifndef CORE_IDS_H
#define CORE_IDS_H

#include "core/tasks.h"

typedef struct Ids {
    TaskRef *slots;
    size_t capacity; // a power of two, at most half in use
    size_t count;
    size_t shrink_below;
    uint64_t last;
} Ids;

bool ids_grow(Ids *ids, const TaskPool *pool);
void ids_shrink(Ids *ids, const TaskPool *pool);
void ids_destroy(Ids *ids, const TaskPool *pool);

static inline bool ids_have_room(const Ids *ids) { return 2 * ids->count < ids->capacity; }

// Makes room for one more. False if memory ran out.
static inline bool ids_reserve(Ids *ids, const TaskPool *pool) {
    return ids_have_room(ids) || ids_grow(ids, pool);
}

// An id that is spent from the start.
static inline int64_t ids_skip(Ids *ids) { return (int64_t)++ids->last; }

// The caller writes the id in the task.
ALWAYS_INLINE int64_t ids_add(Ids *ids, TaskRef ref) {
    REQUIRE(ids_have_room(ids));
    size_t mask = ids->capacity - 1;
    uint64_t id = ids->last + 1;
    while (ids->slots[id & mask]) id++;
    ids->slots[id & mask] = ref;
    ids->count++;
    ids->last = id;
    return (int64_t)id;
}

// 0 if the id is spent.
static inline TaskRef ids_find(const Ids *ids, const TaskPool *pool, int64_t id) {
    TaskRef ref = ids->count ? ids->slots[(uint64_t)id & (ids->capacity - 1)] : 0;
    return ref && (int64_t)task_at(pool, ref)->id == id ? ref : 0;
}

static inline void ids_remove(Ids *ids, const TaskPool *pool, Task *task) {
    if (!task->id) return;
    ids->slots[task->id & (ids->capacity - 1)] = 0;
    task->id = 0;
    if (UNLIKELY(--ids->count < ids->shrink_below)) ids_shrink(ids, pool);
}

#endif
