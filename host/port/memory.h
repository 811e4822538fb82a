// Large blocks of memory, straight from the system.
#ifndef PORT_MEMORY_H
#define PORT_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

// Returns `size` bytes, a power of two, aligned to that size; or NULL. With `is_busy`, all of it
// will soon be used, so the system may back it with huge pages.
void *region_take(size_t size, bool is_busy);

void region_give_back(void *region, size_t size);

#endif
