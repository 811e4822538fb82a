// The driver of a stream over what cannot be waited for, such as a file: the thread pool does one
// transfer at a time.
//
// A seek, a sync or a stat is a step. It runs when the reads and writes that were called before it
// are done, and those that are called after it wait for it.
#ifndef IO_TRANSFER_H
#define IO_TRANSFER_H

#include "io/stream.h"

typedef enum StepKind { STEP_SEEK, STEP_SYNC, STEP_STAT } StepKind;

// It takes `fd` unless it fails.
int transfer_adopt(Stream *stream, uv_file fd);

// The stream's descriptor, or -1 if it has none that is driven in this way.
uv_file transfer_descriptor(const Stream *stream);

// Pushes the promise of a step, which rejects if the stream is no open file. Only a seek uses
// `whence`, which is as for lseek, and `offset`.
void transfer_step(lua_State *L, Stream *stream, StepKind kind, int whence, int64_t offset);

// Comes before each read or write of a script, with STREAM_READS or STREAM_WRITES, so that a file's
// reads and writes share one position. Does nothing for another kind of stream.
void transfer_prepare(lua_State *L, Stream *stream, int direction);

#endif
