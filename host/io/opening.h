// A hold whose start a promise tells of, such as a watch or a transfer. If that promise is
// cancelled or times out, the hold ends with it.
#ifndef IO_OPENING_H
#define IO_OPENING_H

#include "io/job.h"

// The start of such a hold's struct.
typedef struct Opening {
    IoJob job;
    lh_id promise; // 0 once it is settled
} Opening;

// Pushes the promise, and returns the hold, whose anchor is the value that was on top of the stack.
// In a scope that is cancelled already, the promise is too, and the result is NULL.
void *opening_new(lua_State *L, Backend *io, const IoJobType *type);

// These pop a value, and settle the promise. A rejection ends the hold.
void opening_resolve(lua_State *L, Opening *opening);
void opening_reject(lua_State *L, Opening *opening);

#endif
