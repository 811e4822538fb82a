// The interactive prompt.
#ifndef CLI_REPL_H
#define CLI_REPL_H

#include "loophost.h"

// Reads and runs lines until the input ends. The loop's on_error must set `*interrupted` for
// Ctrl-C. It raises Lua errors, so call it in protected mode.
void repl_run(lua_State *L, bool *interrupted);

#endif
