// Writing to a standard stream that other threads and processes share.
#ifndef PORT_STATE_OUTPUT_H
#define PORT_STATE_OUTPUT_H

#include <stdio.h>

// Keeps other threads from writing. It may be taken more than once.
void output_lock(FILE *stream);

// Where the system has no SIGPIPE, this raises SIGTERM in its place if the reader has gone.
void output_unlock(FILE *stream);

// Writes past the stream's buffer, and waits for room even if the descriptor does not block.
// Returns less than `size` only after a lasting failure.
size_t output_write(FILE *stream, const char *text, size_t size);

#endif
