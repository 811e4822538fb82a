// The table that require "loophost" returns, and the files that fill it.
#ifndef BIND_MODULE_H
#define BIND_MODULE_H

#include "bind/runtime.h"

// Puts the module on the shelf, and its Lua files in package.preload.
void module_build(Runtime *rt, lua_State *L);

// Sets the globals in the table at the absolute index `env`.
void module_install(Runtime *rt, lua_State *L, int env);

// What a script has put in loophost.exitCode, else 0.
int exit_code(Runtime *rt, lua_State *L);

// A whole number of milliseconds is pushed as an integer.
void push_time(lua_State *L, const Clock *clock, Time time);

// What loophost.pending() calls a task of the schedule.
const char *task_kind_name(const Task *task);

// Each adds its functions to the table on top.
void timers_open(Runtime *rt, lua_State *L);
void run_open(Runtime *rt, lua_State *L);

// The loader of "loophost.internal", on which the Lua files of the library are built.
int internal_open(lua_State *L);

// The files of lua/loophost, from scripts/embed.lua. The last has no name.
typedef struct EmbeddedFile {
    const char *module, *chunk_name;
    const unsigned char *source;
    size_t size;
} EmbeddedFile;

extern const EmbeddedFile embedded_files[];

#endif
