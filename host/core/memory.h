// The allocator that the core is given. It has the shape of Lua's, so a host's limits cover both.
#ifndef CORE_MEMORY_H
#define CORE_MEMORY_H

#include "port/hints.h"

#include <stddef.h>

typedef struct Memory {
    void *(*resize)(void *user, void *block, size_t old_size, size_t new_size);
    void *user;
} Memory;

// These return NULL when memory has run out, and leave the old block as it was.
static inline void *memory_resize(const Memory *memory, void *block, size_t old, size_t size) {
    return memory->resize(memory->user, block, old, size);
}

static inline void *memory_new(const Memory *memory, size_t size) {
    return memory_resize(memory, NULL, 0, size);
}

static inline void memory_free(const Memory *memory, void *block, size_t size) {
    if (block) memory_resize(memory, block, size, 0);
}

#endif
