// A queue of bytes that grows at its end and is consumed from its start. Zeroed, it is empty.
#ifndef IO_BYTES_H
#define IO_BYTES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct bytes {
    char *memory;
    size_t start, size, capacity;
} bytes;

static inline char *bytes_data(const bytes *b) { return b->memory ? b->memory + b->start : NULL; }

// Where `count` more bytes fit, to be added to `size` once filled. NULL if memory ran out.
char *bytes_reserve(bytes *b, size_t count);

bool bytes_append(bytes *b, const void *data, size_t count);

// Drops up to `count` bytes. An empty queue holds no memory, which keeps idle sockets small.
void bytes_consume(bytes *b, size_t count);

// Moves the contents out, and leaves `b` empty.
bytes bytes_take(bytes *b);

void bytes_free(bytes *b);

#endif
