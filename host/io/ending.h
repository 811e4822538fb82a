// Promises of the end of a child or a worker. Each belongs to the scope that asks for it, so that
// clean-up can wait for a child of a scope that is being stopped.
//
// They wait in a list, which is zeroed while there is nothing to wait for.
#ifndef IO_ENDING_H
#define IO_ENDING_H

#include "io/values.h"

typedef struct Ending {
    IoJob job;
    List link;
    IoJob *owner; // the child or worker, to which it has a reference
} Ending;

// The fields of a type. `settle` is the task that runs once the wait is over.
#define ENDING_FIELDS(name, settle)                                                                \
    .what = (name), .size = sizeof(Ending), .run = (settle), .stop = ending_stop,                  \
    .destroy = ending_destroy

void ending_stop(IoJob *job);
void ending_destroy(IoJob *job);

// Pushes the promise. In a scope that is cancelled already that is too, and the result is NULL.
Ending *ending_new(lua_State *L, IoJob *owner, const IoJobType *type, List *list);

// Has it wait in a list.
void ending_wait_in(Ending *ending, List *list);

// Ends the wait of all in the list, and zeroes that. It touches no Lua.
void endings_wake(List *list);

// As object_new, for a class whose `close` returns ending_of_close: the block waits for that.
IoJob **ending_object_new(lua_State *L, Backend *io, const ObjectClass *class);

// For `<close>`: returns, as a C function does, a promise with no value if there is a need to wait.
int ending_of_close(lua_State *L, IoJob *owner, List *list);

#endif
