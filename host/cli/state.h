// The command's Lua state: its allocator, and where its warnings go.
#ifndef CLI_STATE_H
#define CLI_STATE_H

#include <lua.h>
#include <stdbool.h>

#include "cli/allocator.h"

// Starts as zeros, and outlives the state.
typedef struct StateSupport {
    Allocator allocator;
    bool warnings_off, in_warning;
} StateSupport;

// NULL if memory ran out.
lua_State *state_new(StateSupport *support);

#endif
