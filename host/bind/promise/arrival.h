// Follows the value that was handed over last, from its source to the script that takes it.
#ifndef BIND_PROMISE_ARRIVAL_H
#define BIND_PROMISE_ARRIVAL_H

#include "bind/promise/promise.h"

// For `await` on the promise at index 1, which asks. If its hand-over would be the very next job,
// makes it now and pays for that job, so that the function need not yield.
void arrival_serve_if_next(Runtime *rt, lua_State *L, Progress *progress, Promise *request);

// For a function on L that an `await` gives values while one is arriving: remembers where the
// function is, in case it must be named.
void arrival_note_receiver(Runtime *rt, lua_State *L, const Activation *activation);

// Rule 2, for a function that has returned the values from `first` while one is arriving. If it
// returns that one to nobody, a message gets a warning. Permits are released, and this is true.
bool arrival_is_refused(Runtime *rt, lua_State *L, int index, Promise *function, int first);

// Whether a step that has used up its budget must run one more job, for a value that has left its
// source and is still on its way.
bool arrival_needs_job(Runtime *rt, const Loop *loop);

#endif
