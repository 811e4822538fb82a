// Unpacks a body in gzip or deflate, a part at a time. libcurl could, but it unpacks all that has
// arrived at once, refuses a second member, and takes a body that is cut for a whole one.
#ifndef IO_HTTP_UNPACK_H
#define IO_HTTP_UNPACK_H

#include "io/http/request.h"

#ifdef HAS_CURL

// lua/loophost/fetch.lua knows these numbers.
typedef enum Packing { NOT_PACKED, PACKED_GZIP, PACKED_DEFLATE } Packing;

typedef struct Unpacker {
    Packing packing;
    struct z_stream_s *state; // from the first byte on
    bool is_unfinished;       // the body must not end here
    bool has_more;            // the last call filled its space, so zlib may hold more output
} Unpacker;

// Takes input from `packed`, and fills `space` as far as that reaches. `*size` is the room there,
// and afterwards how much of it is filled, even if the rest of the input is refused.
Refusal unpack(Unpacker *unpacker, const Zlib *zlib, Bytes *packed, char *space, size_t *size);

void unpack_free(Unpacker *unpacker, const Zlib *zlib);

#endif
#endif
