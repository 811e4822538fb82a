// Lets a burst of small writes to one socket or pipe share a system call.
//
// The first write goes at once. Those that follow it collect in the stream's output, as a batch,
// which the loop sends before their promises settle and before it waits. A script may block before
// that, in any C function, so a thread sends whatever has been left for a moment.
#ifndef IO_BATCH_H
#define IO_BATCH_H

#include "io/stream_state.h"

static inline bool batch_is_open(const Stream *stream) { return stream->link.next != NULL; }

// Appends to the stream's output, which must be empty unless its batch is open. False if the batch
// would get too large, or cannot be had. While it is open, nothing else may change the output.
bool batch_add(Stream *stream, const char *data, size_t size);

// Sends as much of an open batch as the system takes, and leaves the rest as plain output. Returns
// 0 or an error. It calls neither Lua nor the loop.
int batch_send(Stream *stream);

// The stream whose batch is the oldest that is open, or NULL.
Stream *batch_oldest(const Backend *io);

// Ends the thread, if there is one.
void batches_stop(Backend *io);

#endif
