#include "core/ids.h"

#include <string.h>

#define FIRST_CAPACITY 64
#define KEPT_CAPACITY 32768

// Fails if memory ran out, or if two ids would share a slot of a smaller table.
static bool resize(Ids *ids, const TaskPool *pool, size_t capacity) {
    TaskRef *slots = memory_new(&pool->memory, capacity * sizeof *slots);
    if (!slots) return false;
    memset(slots, 0, capacity * sizeof *slots);
    for (size_t i = 0; i < ids->capacity; i++) {
        if (!ids->slots[i]) continue;
        TaskRef *slot = &slots[task_at(pool, ids->slots[i])->id & (capacity - 1)];
        if (*slot) {
            memory_free(&pool->memory, slots, capacity * sizeof *slots);
            return false;
        }
        *slot = ids->slots[i];
    }
    memory_free(&pool->memory, ids->slots, ids->capacity * sizeof *slots);
    ids->slots = slots;
    ids->capacity = capacity;
    ids->shrink_below = capacity > KEPT_CAPACITY ? capacity / 256 : 0;
    return true;
}

bool ids_grow(Ids *ids, const TaskPool *pool) {
    return resize(ids, pool, ids->capacity ? 2 * ids->capacity : FIRST_CAPACITY);
}

void ids_shrink(Ids *ids, const TaskPool *pool) {
    if (!resize(ids, pool, ids->capacity / 32)) ids->shrink_below = (ids->count + 3) / 4;
}

void ids_destroy(Ids *ids, const TaskPool *pool) {
    memory_free(&pool->memory, ids->slots, ids->capacity * sizeof *ids->slots);
    *ids = (Ids){0};
}
