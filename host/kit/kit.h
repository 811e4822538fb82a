// The spec kit, the explorer and the trace views: Lua files, and the C that they are built on.
#ifndef KIT_KIT_H
#define KIT_KIT_H

#include "bind/base/common.h"

// For the stock interpreter, whose searcher finds these in loophost.so.
LH_API int luaopen_loophost_spec(lua_State *L);
LH_API int luaopen_loophost_trace(lua_State *L);
LH_API int luaopen_loophost_internal(lua_State *L);

#endif
