#include "port/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef __EMSCRIPTEN__ // whose munmap cannot give back a part

void *region_take(size_t size, bool is_busy) {
    (void)is_busy;
    return aligned_alloc(size, size);
}

void region_give_back(void *region, size_t size) {
    (void)size;
    free(region);
}

#else

void *region_take(size_t size, bool is_busy) {
    char *mapped = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    size_t before = size - (uintptr_t)mapped % size;
    char *region = mapped + before;
    munmap(mapped, before);
    if (before < size) munmap(region + size, size - before);
#ifdef MADV_HUGEPAGE
    if (is_busy) madvise(region, size, MADV_HUGEPAGE);
#else
    (void)is_busy;
#endif
    return region;
}

void region_give_back(void *region, size_t size) { munmap(region, size); }

#endif
