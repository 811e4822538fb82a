// A hook belongs to one coroutine, and the loop knows only its own. So coroutine.resume and
// coroutine.wrap note which one is running, at no cost to the code inside.
#ifndef STATE_RESUME_H
#define STATE_RESUME_H

#include <lua.h>

// Starts as zeros, and outlives the Lua state.
typedef struct Resumer {
    lua_State *volatile running; // the innermost of the script's own, or NULL
    volatile lua_Hook stopper;   // the hook of the last interrupt, or NULL
} Resumer;

// Replaces the two functions. May raise.
void resume_open(lua_State *L, Resumer *resumer);

// Passes the hook that lh_interrupt has just set on the main thread to the running coroutine.
void resume_interrupt(Resumer *resumer, lua_State *main);

#endif
