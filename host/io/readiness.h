// net.readable and net.writable: waiting for a descriptor that another library owns.
#ifndef IO_READINESS_H
#define IO_READINESS_H

#include "io/backend.h"

int net_readable(lua_State *L);
int net_writable(lua_State *L);

#endif
