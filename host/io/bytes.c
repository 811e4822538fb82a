#include "io/bytes.h"

#include <stdlib.h>
#include <string.h>

char *bytes_reserve(bytes *b, size_t count) {
    // Moving no more than was consumed keeps the cost for each byte constant.
    if (b->start > 0 && b->start >= b->size) {
        memcpy(b->memory, b->memory + b->start, b->size);
        b->start = 0;
    }
    size_t end = b->start + b->size;
    if (!b->memory || count > b->capacity - end) {
        size_t capacity = end + (count > end ? count : end) + 64;
        char *memory = realloc(b->memory, capacity);
        if (!memory) return NULL;
        b->memory = memory;
        b->capacity = capacity;
    }
    return b->memory + end;
}

bool bytes_append(bytes *b, const void *data, size_t count) {
    if (count == 0) return true;
    char *space = bytes_reserve(b, count);
    if (!space) return false;
    memcpy(space, data, count);
    b->size += count;
    return true;
}

void bytes_consume(bytes *b, size_t count) {
    if (count >= b->size) {
        bytes_free(b);
        return;
    }
    b->start += count;
    b->size -= count;
}

bytes bytes_take(bytes *b) {
    bytes taken = *b;
    *b = (bytes){0};
    return taken;
}

void bytes_free(bytes *b) { free(bytes_take(b).memory); }
