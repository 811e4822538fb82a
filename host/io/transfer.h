// The driver of a stream over what cannot be waited for, such as a file: the thread pool does one
// transfer at a time.
#ifndef IO_TRANSFER_H
#define IO_TRANSFER_H

#include "io/stream.h"

// It takes `fd` unless it fails.
int transfer_adopt(Stream *stream, uv_file fd);

// The stream's descriptor, or -1 if it has none that is driven in this way.
uv_file transfer_descriptor(const Stream *stream);

#endif
