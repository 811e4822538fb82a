// The allocator of our own Lua states. Scheduling makes small objects by the million, and Lua
// says how large each is when it frees it, so blocks need no header and no lock.
#ifndef STATE_ALLOCATOR_H
#define STATE_ALLOCATOR_H

#include <stddef.h>

#define SIZE_CLASSES 164

// Starts as zeros.
typedef struct Allocator {
    struct Chunk *open[SIZE_CLASSES]; // for each size, the chunks that have room
    struct Chunk *empty;
    size_t empty_count, region_count;
} Allocator;

// A lua_Alloc, for an Allocator.
void *allocator_resize(void *allocator, void *block, size_t old_size, size_t new_size);

// Gives all memory back to the system. Every block must have been freed.
void allocator_close(Allocator *allocator);

#endif
