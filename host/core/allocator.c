// Memory comes from the system in regions, each cut into chunks that hold blocks of one size. Both
// are aligned to their size, so a block's address leads to its chunk, and a chunk's to its region.
#include "core/allocator.h"

#include "port/hints.h"
#include "port/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define REGION_SIZE ((size_t)2 << 20) // that of a huge page
#define CHUNK_SIZE ((size_t)128 << 10)
#define REGION_CHUNKS (REGION_SIZE / CHUNK_SIZE)
// Small scripts stay within these regions, and never pay for clearing a huge page.
#define PLAIN_REGIONS 4
#define SPARE_REGIONS 8

// Sizes go in steps of FINE_STEP up to FINE_LIMIT, then of COARSE_STEP. The rest is malloc's.
#define FINE_STEP 8
#define FINE_LIMIT 1024
#define FINE_CLASSES (FINE_LIMIT / FINE_STEP)
#define COARSE_STEP 512
#ifdef SANITIZED
#define LARGEST 0 // a sanitizer must see each block
#else
#define LARGEST (FINE_LIMIT + (SIZE_CLASSES - 1 - FINE_CLASSES) * COARSE_STEP)
#endif

typedef struct Block {
    struct Block *next;
} Block;

struct Chunk {
    _Alignas(64) Block *free;
    char *fresh; // from here on it has never been used
    uint32_t used, capacity, block_size;
    Chunk *prev, *next;
    uint32_t region_used; // in a region's first chunk: how many of its chunks are not empty
};

static size_t class_of(size_t size) {
    if (size <= FINE_LIMIT) return (size + FINE_STEP - 1) / FINE_STEP;
    return FINE_CLASSES + (size - FINE_LIMIT + COARSE_STEP - 1) / COARSE_STEP;
}

static size_t size_of(size_t class) {
    return class <= FINE_CLASSES ? class * FINE_STEP
                                 : FINE_LIMIT + (class - FINE_CLASSES) * COARSE_STEP;
}

static Chunk *start_of(void *address, size_t alignment) {
    return (Chunk *)((char *)address - (uintptr_t)address % alignment);
}

static Chunk *chunk_in(Chunk *region, size_t number) {
    return (Chunk *)((char *)region + number * CHUNK_SIZE);
}

static void link_chunk(Chunk **list, Chunk *chunk) {
    chunk->prev = NULL;
    chunk->next = *list;
    if (*list) (*list)->prev = chunk;
    *list = chunk;
}

static void unlink_chunk(Chunk **list, Chunk *chunk) {
    *(chunk->prev ? &chunk->prev->next : list) = chunk->next;
    if (chunk->next) chunk->next->prev = chunk->prev;
}

static bool add_region(Allocator *allocator) {
    Chunk *region = region_take(REGION_SIZE, allocator->region_count >= PLAIN_REGIONS);
    if (!region) return false;
    allocator->region_count++;
    region->region_used = 0;
    for (size_t i = REGION_CHUNKS; i > 0; i--)
        link_chunk(&allocator->empty, chunk_in(region, i - 1));
    allocator->empty_count += REGION_CHUNKS;
    return true;
}

static Chunk *open_chunk(Allocator *allocator, size_t class) {
    if (!allocator->empty && !add_region(allocator)) return NULL;
    Chunk *chunk = allocator->empty;
    unlink_chunk(&allocator->empty, chunk);
    allocator->empty_count--;
    start_of(chunk, REGION_SIZE)->region_used++;
    chunk->free = NULL;
    chunk->used = 0;
    chunk->fresh = (char *)(chunk + 1);
    chunk->block_size = (uint32_t)size_of(class);
    chunk->capacity = (uint32_t)((CHUNK_SIZE - sizeof *chunk) / chunk->block_size);
    link_chunk(&allocator->open[class], chunk);
    return chunk;
}

static void remove_region(Allocator *allocator, Chunk *region) {
    for (size_t i = 0; i < REGION_CHUNKS; i++) unlink_chunk(&allocator->empty, chunk_in(region, i));
    allocator->empty_count -= REGION_CHUNKS;
    allocator->region_count--;
    region_give_back(region, REGION_SIZE);
}

// A region goes back to the system when it is empty, unless the next cycle of the collector would
// take it again.
static void retire_chunk(Allocator *allocator, Chunk *chunk, size_t class) {
    unlink_chunk(&allocator->open[class], chunk);
    link_chunk(&allocator->empty, chunk);
    allocator->empty_count++;
    Chunk *region = start_of(chunk, REGION_SIZE);
    if (!--region->region_used && allocator->empty_count > SPARE_REGIONS * REGION_CHUNKS)
        remove_region(allocator, region);
}

void allocator_free(Allocator *allocator) {
    for (size_t class = 0; class < SIZE_CLASSES; class ++)
        while (allocator->open[class]) retire_chunk(allocator, allocator->open[class], class);
    while (allocator->empty) {
        Chunk *region = start_of(allocator->empty, REGION_SIZE);
        if (region->region_used) // it has a chunk full of blocks that a C module has leaked
            unlink_chunk(&allocator->empty, allocator->empty);
        else
            remove_region(allocator, region);
    }
    free(allocator);
}

static inline void *take_block(Allocator *allocator, Chunk *chunk, size_t class) {
    void *block = chunk->free;
    if (block) {
        chunk->free = chunk->free->next;
    } else {
        block = chunk->fresh;
        chunk->fresh += chunk->block_size;
    }
    if (++chunk->used == chunk->capacity) unlink_chunk(&allocator->open[class], chunk);
    return block;
}

// The rare paths are calls of their own, so that the common ones save no registers.
NEVER_INLINE void *allocate(Allocator *allocator, size_t size) {
    if (size > LARGEST) return malloc(size);
    size_t class = class_of(size);
    Chunk *chunk = allocator->open[class] ? allocator->open[class] : open_chunk(allocator, class);
    return chunk ? take_block(allocator, chunk, class) : NULL;
}

static inline void put_block(Chunk *chunk, Block *block) {
    block->next = chunk->free;
    chunk->free = block;
    chunk->used--;
}

static void release(Allocator *allocator, void *block, size_t size) {
    if (size > LARGEST) {
        free(block);
        return;
    }
    Chunk *chunk = start_of(block, CHUNK_SIZE);
    if (chunk->used == chunk->capacity) link_chunk(&allocator->open[class_of(size)], chunk);
    put_block(chunk, block);
    // The last chunk of a size stays, or one object that comes and goes would take and give it.
    if (!chunk->used && (chunk->prev || chunk->next))
        retire_chunk(allocator, chunk, class_of(size));
}

NEVER_INLINE void *resize(Allocator *allocator, void *block, size_t old_size, size_t new_size) {
    // The owner's block is freed last. It is alone in its chunk then, so it always comes this way.
    if (!new_size && (uintptr_t)allocator->owner - (uintptr_t)block < old_size) {
        release(allocator, block, old_size);
        allocator_free(allocator);
        return NULL;
    }
    void *moved = NULL;
    if (new_size) {
        if (old_size > LARGEST && new_size > LARGEST) return realloc(block, new_size);
        if (class_of(old_size) == class_of(new_size)) return block;
        if (!(moved = allocate(allocator, new_size))) return NULL;
        memcpy(moved, block, old_size < new_size ? old_size : new_size);
    }
    release(allocator, block, old_size);
    return moved;
}

void *allocator_resize(void *user, void *block, size_t old_size, size_t new_size) {
    Allocator *allocator = user;
    if (!block) {
        if (!new_size) return NULL;
        Chunk *chunk = new_size <= FINE_LIMIT ? allocator->open[class_of(new_size)] : NULL;
        return chunk ? take_block(allocator, chunk, class_of(new_size))
                     : allocate(allocator, new_size);
    }
    Chunk *chunk = start_of(block, CHUNK_SIZE);
    if (new_size || old_size > LARGEST || chunk->used == chunk->capacity || chunk->used == 1)
        return resize(allocator, block, old_size, new_size);
    put_block(chunk, block);
    return NULL;
}
