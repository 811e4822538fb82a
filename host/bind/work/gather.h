// Rule 4: what fails in a group, or during a stop that has a promise, belongs to that promise. The
// scope of such a promise *gathers* the failures until the promise settles.
#ifndef BIND_WORK_GATHER_H
#define BIND_WORK_GATHER_H

#include "bind/work/work.h"

// The user values of the pack that records a gathered failure. The last is the promise that was
// rejected with it, or nil: if a script gets the failure from there, the record is void.
enum { FAILURE_VALUE = 1, FAILURE_TRACEBACK, FAILURE_SCOPE, FAILURE_PROMISE };

// The nearest scope that gathers, from this one outward, or NULL.
static inline Scope *scope_gatherer(Scope *scope) {
    while (scope && !scope->gathers) scope = scope->parent;
    return scope;
}

// Whether the error at `index` only says that a wait was given up: by a cancel, a time-out or a
// closed channel. Such an error is no failure of a stop that meets it on its way.
bool is_given_up(lua_State *L, int index);

// Pops the four values of a record. If the gatherer is a group that is still running, this decides
// its outcome, and has it stopped.
void scope_gather(Runtime *rt, lua_State *L, Scope *gatherer);

// The same for a failure (traceback.h) of the current scope.
void scope_gather_failure(Runtime *rt, lua_State *L, Scope *gatherer);

#endif
