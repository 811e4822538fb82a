// The one stream type, for sockets, pipes, files and standard input.
#ifndef IO_STREAM_H
#define IO_STREAM_H

#include "io/job.h"

#include <sys/socket.h>

enum StreamFlags {
    STREAM_READS = 1,
    STREAM_WRITES = 2,
    STREAM_SOCKET = 4,
    STREAM_PEER = 8,     // a server accepted it, and must outlive its errors
    STREAM_SHARED = 16,  // other programs use the same open file, so it must stay blocking
    STREAM_UNOWNED = 32, // it belongs to no scope
};

// Pushes a stream. Once nothing can raise, it takes the descriptor and leaves -1 in `*fd`.
IoJob *stream_push(lua_State *L, Backend *io, int *fd, int flags);

// Closes it when what was written has been sent.
void stream_close(IoJob *job);

// Pushes the host and port that getsockname or getpeername gave, or the path. Returns the count.
int push_address(lua_State *L, const struct sockaddr_storage *address);

#endif
