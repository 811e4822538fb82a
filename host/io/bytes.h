// A queue of bytes that grows at its end and is consumed from its start. Zeroed, it is empty.
#ifndef IO_BYTES_H
#define IO_BYTES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct Bytes {
    char *memory;
    size_t start, size, capacity;
} Bytes;

static inline char *bytes_data(const Bytes *bytes) {
    return bytes->memory ? bytes->memory + bytes->start : NULL;
}

// Where `count` more bytes fit, to be added to `size` once filled. NULL if memory ran out.
char *bytes_reserve(Bytes *bytes, size_t count);

bool bytes_append(Bytes *bytes, const void *data, size_t count);

// Drops up to `count` bytes. An empty queue holds no memory, which keeps idle sockets small.
void bytes_consume(Bytes *bytes, size_t count);

// Moves the contents out, and leaves `bytes` empty.
Bytes bytes_take(Bytes *bytes);

void bytes_free(Bytes *bytes);

#endif
