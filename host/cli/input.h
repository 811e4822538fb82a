// Tells the loop when standard input can be read. A thread does the waiting, so that the loop can
// sleep in its own way, with or without an I/O back end.
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "loophost.h"

typedef struct input input;

// Pushes a watcher, whose thread ends when it is collected. Raises on failure.
input *input_push(lua_State *L);

// Has lh_run stopped, once, when there is input.
bool input_watch(input *in);

bool input_is_ready(void);

#endif
