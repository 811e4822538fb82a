// The allocator of lh_new_state. Scheduling makes small objects by the million, and Lua says how
// large each is when it frees it, so blocks need no header and no lock.
#ifndef CORE_ALLOCATOR_H
#define CORE_ALLOCATOR_H

#include <stddef.h>

#define SIZE_CLASSES 164

typedef struct Chunk Chunk;

// Starts as zeros, at the start of a block from malloc.
typedef struct Allocator {
    Chunk *open[SIZE_CLASSES]; // for each size, the chunks that have room
    Chunk *empty;
    size_t empty_count, region_count;
    // If set: an address in the block that will be freed last. The allocator then frees itself.
    const void *owner;
} Allocator;

// A lua_Alloc, for an Allocator.
void *allocator_resize(void *allocator, void *block, size_t old_size, size_t new_size);

// Gives the memory back to the system, and frees the allocator.
void allocator_free(Allocator *allocator);

#endif
