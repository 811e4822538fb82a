// A stream's input, and the reads that it answers.
#ifndef IO_READING_H
#define IO_READING_H

#include "io/stream_state.h"

// Pushes a promise. `extent` is a line's limit, or a count of bytes.
void reading_start(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent);

// Pushes the next line if it has arrived already, and no read waits for it.
bool reading_take_line(lua_State *L, Stream *stream, uint64_t limit);

// Queues the first read's task if it has a result.
void reading_advance(Stream *stream, lh_queue_kind queue);

// Drops the input.
void reading_stop(Stream *stream);

#endif
