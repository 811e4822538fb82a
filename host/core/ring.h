// A first-in, first-out ring of the microjobs that a checkpoint runs.
#ifndef CORE_RING_H
#define CORE_RING_H

#include "core/memory.h"

#include <stdbool.h>
#include <stdint.h>

// The core only keeps these in order; the fields are the binding's.
typedef struct Microjob {
    void *owner;
    uint32_t origin;
    uint8_t action, value_count;
    bool packed;
} Microjob;

typedef struct Ring {
    Microjob *jobs;
    size_t capacity;       // a power of two
    uint64_t taken, added; // since the start, so they also number the jobs
} Ring;

bool ring_grow(Ring *ring, const Memory *memory);

// Frees the ring's memory. It stays usable, and must be empty to go on.
void ring_release(Ring *ring, const Memory *memory);

static inline size_t ring_count(const Ring *ring) { return ring->added - ring->taken; }
static inline bool ring_full(const Ring *ring) { return ring_count(ring) == ring->capacity; }

static inline Microjob *ring_at(const Ring *ring, uint64_t number) {
    return &ring->jobs[number & (ring->capacity - 1)];
}

static inline void ring_add(Ring *ring, Microjob job) {
    REQUIRE(!ring_full(ring));
    *ring_at(ring, ring->added++) = job;
}

static inline void ring_add_first(Ring *ring, Microjob job) {
    REQUIRE(!ring_full(ring));
    *ring_at(ring, --ring->taken) = job;
}

static inline void ring_drop_last(Ring *ring) {
    REQUIRE(ring_count(ring));
    ring->added--;
}

static inline Microjob ring_take(Ring *ring) {
    REQUIRE(ring_count(ring));
    return *ring_at(ring, ring->taken++);
}

#endif
