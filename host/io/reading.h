// A stream's input, and the reads that it answers.
#ifndef IO_READING_H
#define IO_READING_H

#include "io/stream_state.h"

// Pushes a promise. `extent` is a line's limit, or a count of bytes.
void reading_start(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent);

// Pushes the next line if it has arrived already, and no read waits for it.
bool reading_take_line(lua_State *L, Stream *stream, uint64_t limit);

// Has the first read take its result, if it has one.
void reading_advance(Stream *stream, lh_queue_kind queue);

// Whether a file's first step must still wait for an earlier read. One that is unwanted holds the
// step up only if it is paused; else it is passed over, and rejects if it is wanted again.
bool reading_precedes_step(Stream *stream);

// Ends the reads that wait with UV_EOF or an error; those that are unwanted, once they are wanted.
void reading_dismiss(Stream *stream, int error);

// Drops the input.
void reading_stop(Stream *stream);

#endif
