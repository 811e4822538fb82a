// Channels: messages from senders to receivers, each of whom waits in a line.
#ifndef BIND_LIB_CHANNELS_H
#define BIND_LIB_CHANNELS_H

#include "bind/base/runtime.h"

// Adds its names to the table on top.
void channels_open(Runtime *rt, lua_State *L);

#endif
