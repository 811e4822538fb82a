// Turns the command line into a main function. These raise Lua errors.
#ifndef CLI_SCRIPT_H
#define CLI_SCRIPT_H

#include "cli/options.h"

// Sets the global `arg`, as the stock interpreter does.
void script_set_arg(lua_State *L, const Options *options);

// Pushes one function that runs each -e and -l, or nothing if there is none. Returns as below.
int script_push_preludes(lua_State *L, const Options *options);

// Pushes a function that runs those and then the script, and after it the script's arguments.
// Returns LUA_OK, or the status of the chunk that did not load, with its message on top.
int script_push(lua_State *L, const Options *options);

// Adds a remedy to the syntax error on top, if it is a known slip.
void script_add_hint(lua_State *L);

#endif
