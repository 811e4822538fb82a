#include "core/ring.h"

#define FIRST_CAPACITY 64

bool ring_grow(Ring *ring, const Memory *memory) {
    size_t old = ring->capacity, capacity = old ? 2 * old : FIRST_CAPACITY;
    Microjob *jobs = memory_resize(memory, ring->jobs, old * sizeof *jobs, capacity * sizeof *jobs);
    if (!jobs) return false;
    ring->jobs = jobs;
    ring->capacity = capacity;
    for (uint64_t number = ring->taken; number != ring->added; number++)
        if (number & old) *ring_at(ring, number) = jobs[number & (old - 1)];
    return true;
}

void ring_release(Ring *ring, const Memory *memory) {
    memory_free(memory, ring->jobs, ring->capacity * sizeof *ring->jobs);
    ring->jobs = NULL;
    ring->capacity = 0;
}
