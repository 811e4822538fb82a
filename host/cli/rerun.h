// Runs the script again in a child process, for --compare and --explore. The parent gives each
// child an order, and the child may leave a reply; both are strings that only views.lua
// understands.
#ifndef CLI_RERUN_H
#define CLI_RERUN_H

#include <lua.h>
#include <stdbool.h>

// Sets the fields `rerun`, `order` and `reply` of the table on top: see loophost.CommandLine. With
// `input_is_script`, standard input is not the script's to read. May raise.
void reruns_open(lua_State *L, bool input_is_script);

#endif
