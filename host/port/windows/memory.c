#include "port/memory.h"

#include <stdint.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

// Twice the size is reserved, and only the aligned part committed.
void *region_take(size_t size, bool is_busy) {
    (void)is_busy;
    char *reserved = VirtualAlloc(NULL, 2 * size, MEM_RESERVE, PAGE_NOACCESS);
    if (!reserved) return NULL;
    char *aligned = reserved + size - (uintptr_t)reserved % size;
    void *region = VirtualAlloc(aligned, size, MEM_COMMIT, PAGE_READWRITE);
    if (!region) VirtualFree(reserved, 0, MEM_RELEASE);
    return region;
}

void region_give_back(void *region, size_t size) {
    (void)size;
    MEMORY_BASIC_INFORMATION about;
    if (VirtualQuery(region, &about, sizeof about))
        VirtualFree(about.AllocationBase, 0, MEM_RELEASE);
}
