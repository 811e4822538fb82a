// The kit's Lua files, compiled in.
#ifndef KIT_EMBEDDED_H
#define KIT_EMBEDDED_H

#include <stddef.h>

// The files of lua/loophost, from scripts/embed.lua. The last has no name.
typedef struct EmbeddedFile {
    const char *module, *chunk_name;
    const unsigned char *source;
    size_t size;
} EmbeddedFile;

extern const EmbeddedFile embedded_files[];

#endif
