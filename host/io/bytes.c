#include "io/bytes.h"

#include <stdlib.h>
#include <string.h>

char *bytes_reserve(Bytes *bytes, size_t count) {
    // Moving no more than was consumed keeps the cost for each byte constant.
    if (bytes->start > 0 && bytes->start >= bytes->size) {
        memcpy(bytes->memory, bytes->memory + bytes->start, bytes->size);
        bytes->start = 0;
    }
    size_t end = bytes->start + bytes->size;
    if (!bytes->memory || count > bytes->capacity - end) {
        size_t capacity = end + (count > end ? count : end) + 64;
        char *memory = realloc(bytes->memory, capacity);
        if (!memory) return NULL;
        bytes->memory = memory;
        bytes->capacity = capacity;
    }
    return bytes->memory + end;
}

bool bytes_append(Bytes *bytes, const void *data, size_t count) {
    if (count == 0) return true;
    char *space = bytes_reserve(bytes, count);
    if (!space) return false;
    memcpy(space, data, count);
    bytes->size += count;
    return true;
}

void bytes_consume(Bytes *bytes, size_t count) {
    if (count >= bytes->size) {
        bytes_free(bytes);
        return;
    }
    bytes->start += count;
    bytes->size -= count;
}

Bytes bytes_take(Bytes *bytes) {
    Bytes taken = *bytes;
    *bytes = (Bytes){0};
    return taken;
}

void bytes_free(Bytes *bytes) { free(bytes_take(bytes).memory); }
