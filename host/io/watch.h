// fs.watch: changes to a file, a folder or a tree, as a channel.
#ifndef IO_WATCH_H
#define IO_WATCH_H

#include "io/backend.h"

// Pushes a promise of the channel.
void watch_start(lua_State *L, Backend *io, const char *path, bool recursive);

#endif
