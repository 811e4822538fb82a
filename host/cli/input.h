// Tells the loop when standard input can be read. A thread does the waiting, so that the loop can
// sleep in its own way, with or without an I/O back end.
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "loophost.h"

typedef struct input input;

// Pushes a watcher, whose thread ends when it is collected. Raises on failure.
input *input_push(lua_State *L);

// True if there is input to read now. If not, the watcher will stop lh_run when there is.
bool input_is_ready(input *in);

#endif
