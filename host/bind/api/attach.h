// Making a runtime, for lh_attach and for require "loophost".
#ifndef BIND_API_ATTACH_H
#define BIND_API_ATTACH_H

#include "bind/base/runtime.h"

// Makes the state's runtime, which it must not have yet. May raise.
Runtime *runtime_build(lua_State *L, const lh_config *config);

#endif
