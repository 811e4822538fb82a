#include "core/jobs.h"

#define FIRST_CAPACITY 64

bool jobs_grow(JobRing *ring, const Memory *memory) {
    size_t old = ring->capacity, capacity = old ? 2 * old : FIRST_CAPACITY;
    Job *jobs = memory_resize(memory, ring->jobs, old * sizeof *jobs, capacity * sizeof *jobs);
    if (!jobs) return false;
    ring->jobs = jobs;
    ring->capacity = capacity;
    for (uint64_t number = ring->taken; number != ring->added; number++)
        if (number & old) *jobs_at(ring, number) = jobs[number & (old - 1)];
    return true;
}

void jobs_release(JobRing *ring, const Memory *memory) {
    memory_free(memory, ring->jobs, ring->capacity * sizeof *ring->jobs);
    ring->jobs = NULL;
    ring->capacity = 0;
}
