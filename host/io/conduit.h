// The driver of a stream over one of libuv's handles: a socket, a pipe or a terminal.
#ifndef IO_CONDUIT_H
#define IO_CONDUIT_H

#include "io/stream.h"
#include "port/sockets.h"

// A handle for UV_TCP or UV_NAMED_PIPE, which handle_close frees; NULL if memory ran out.
AnyStream *conduit_new(Backend *io, uv_handle_type type);

// Pushes a stream. Once nothing can raise, it takes the socket and leaves NULL.
Stream *conduit_push(lua_State *L, Backend *io, AnyStream **socket, int flags);

// Has the stream drive a descriptor that is no file. It takes `fd` unless it fails.
int conduit_adopt(Stream *stream, uv_file fd);

// Its handle, if it still has one.
AnyStream *conduit_of(const Stream *stream);

// How many milliseconds a socket that is closing waits for a peer that takes nothing.
int conduit_patience(const Stream *stream);

// Pushes the host and port, and returns their count.
int push_address(lua_State *L, const struct sockaddr_storage *address);

// The same for the other end of a socket, or its path.
int conduit_push_peer(lua_State *L, const Stream *stream);

#endif
