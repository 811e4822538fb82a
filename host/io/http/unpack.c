#include "io/http/unpack.h"

#ifdef HAS_CURL

#if __has_include(<zlib.h>)
#include <zlib.h>

// Some servers send deflate without zlib's header. Bare deflate never starts as a header does.
static int window_bits(Packing packing, char first_byte) {
    enum { GZIP_START = 0x1f, EITHER_HEADER = 32 };
    bool has_header = first_byte == GZIP_START || (first_byte & 0x0f) == Z_DEFLATED;
    return packing == PACKED_DEFLATE && !has_header ? -MAX_WBITS : MAX_WBITS + EITHER_HEADER;
}

Refusal unpack(Unpacker *unpacker, const Zlib *zlib, Bytes *packed, char *space, size_t *size) {
    z_stream *state = unpacker->state;
    uInt room = (uInt)*size;
    *size = 0;
    int result = Z_OK;
    if (!state) {
        state = unpacker->state = calloc(1, sizeof *state);
        if (!state) return OUT_OF_MEMORY;
        int bits = window_bits(unpacker->packing, *bytes_data(packed));
        result = zlib->init(state, bits, ZLIB_VERSION, sizeof *state);
    }
    state->next_in = (Bytef *)bytes_data(packed);
    state->avail_in = (uInt)packed->size;
    state->next_out = (Bytef *)space;
    state->avail_out = room;
    while (result == Z_OK && state->avail_out > 0 && (state->avail_in > 0 || unpacker->has_more)) {
        result = zlib->inflate(state, Z_NO_FLUSH);
        unpacker->is_unfinished = result != Z_STREAM_END;
        unpacker->has_more = unpacker->is_unfinished && state->avail_out == 0;
        if (result == Z_STREAM_END) result = zlib->reset(state); // another member may follow
    }
    bytes_consume(packed, packed->size - state->avail_in);
    *size = room - state->avail_out;
    if (result == Z_OK || result == Z_BUF_ERROR) return (Refusal){0}; // the latter: it needs input
    return result == Z_MEM_ERROR ? OUT_OF_MEMORY
                                 : (Refusal){"EPROTO", "the packed body is damaged"};
}

#else

// With no zlib, no body counts as packed.
Refusal unpack(Unpacker *unpacker, const Zlib *zlib, Bytes *packed, char *space, size_t *size) {
    (void)unpacker, (void)zlib, (void)packed, (void)space, (void)size;
    abort();
}

#endif

void unpack_free(Unpacker *unpacker, const Zlib *zlib) {
    if (unpacker->state) zlib->end(unpacker->state);
    free(unpacker->state);
    *unpacker = (Unpacker){0};
}

#endif
