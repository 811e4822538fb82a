// A Lua state of our own: the command's, and each worker's. Its standard libraries are ours to
// choose, as they are not in a state that a host brings.
#ifndef STATE_STATE_H
#define STATE_STATE_H

#include "loophost.h"

// NULL if memory ran out. Warnings start on.
lua_State *state_new(void);

// As luaL_openlibs, with the changes of resume.h, print.h and open_files.h. May raise.
void state_open_libraries(lua_State *L);

// As lh_interrupt and lh_interrupt_soon, but they also reach the script's own coroutines. The
// loop's thread must stand still: call them on that thread, in a signal handler there, or while it
// is suspended.
void state_interrupt(lh_loop *loop);
void state_interrupt_soon(lh_loop *loop);

// As lua_close.
void state_close(lua_State *L);

// The same in a process that is about to end. It frees nothing, since that would write to every
// page of the heap, and after a fork make the system copy it.
void state_close_at_exit(lua_State *L);

#endif
