// The hooks of tools: debuggers, profilers and coverage. Lua gives each coroutine one hook. So the
// loop passes a tool's hook on to its own coroutines, and while there is a watchdog, notes the
// tool's hook here and sets one that serves both.
#ifndef BIND_BASE_HOOKS_H
#define BIND_BASE_HOOKS_H

#include "bind/base/common.h"

typedef struct ToolHook {
    lua_Hook call; // NULL if there is none
    int mask, count;
    int left; // instructions until its next count event
} ToolHook;

// Pops Lua's own debug.sethook and debug.gethook. Both are nil if the state lacks either.
void hooks_open(Runtime *rt, lua_State *L);

// The hook that was noted for `thread`, or else for the main thread, or NULL.
ToolHook *tool_hook_of(Runtime *rt, lua_State *thread);

// Before a drive: if the host has changed the main thread's hook, gives the new one to the loop's
// coroutines too. `is_forced` does so in any case.
void hooks_follow_main(Runtime *rt, bool is_forced);

// Pops a thread and `count` arguments, and does what debug.sethook does with them, but keeps the
// watchdog on.
void script_hook_set(Runtime *rt, lua_State *L, int count);

// Replaces the thread on top with what debug.gethook would say if there were no watchdog beside the
// tool, and returns the count of those values.
int script_hook_push(Runtime *rt, lua_State *L);

// Pushes coroutine.create if a script has replaced it, as a debugger does to learn of each
// coroutine. False pushes nothing.
bool push_replaced_create(lua_State *L);

#endif
