// A first-in, first-out ring of the small jobs that a checkpoint runs.
#ifndef CORE_JOBS_H
#define CORE_JOBS_H

#include "core/memory.h"

#include <stdbool.h>
#include <stdint.h>

// The core only keeps these in order; the fields are the binding's.
typedef struct Job {
    void *owner;
    uint32_t origin;
    uint8_t action, value_count;
    bool packed;
} Job;

typedef struct JobRing {
    Job *jobs;
    size_t capacity;       // a power of two
    uint64_t taken, added; // since the start, so they also number the jobs
} JobRing;

bool jobs_grow(JobRing *ring, const Memory *memory);

// Frees the ring's memory. It stays usable, and must be empty to go on.
void jobs_release(JobRing *ring, const Memory *memory);

static inline size_t jobs_count(const JobRing *ring) { return ring->added - ring->taken; }
static inline bool jobs_full(const JobRing *ring) { return jobs_count(ring) == ring->capacity; }

static inline Job *jobs_at(const JobRing *ring, uint64_t number) {
    return &ring->jobs[number & (ring->capacity - 1)];
}

static inline void jobs_add(JobRing *ring, Job job) { *jobs_at(ring, ring->added++) = job; }
static inline void jobs_add_first(JobRing *ring, Job job) { *jobs_at(ring, --ring->taken) = job; }
static inline void jobs_drop_last(JobRing *ring) { ring->added--; }
static inline Job jobs_take(JobRing *ring) { return *jobs_at(ring, ring->taken++); }

#endif
