// Tells the loop when standard input can be read. A thread does the waiting, so that the loop can
// sleep in its own way, with or without an I/O back end.
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "loophost.h"

typedef struct Input Input;

// Pushes a watcher, whose thread ends when it is collected. Raises on failure.
Input *input_push(lua_State *L);

// Has lh_run stopped, once, when there is input.
bool input_watch(Input *input);

bool input_is_ready(void);

#endif
