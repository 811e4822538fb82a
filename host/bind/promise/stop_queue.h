// The bookkeeping of stops (stop.h): what each scope still waits for, and what can go on now. None
// of it allocates, so a cancel cannot run out of memory here.
//
// A scope's `unended` counts its tasks in LIST_STOPPED, the scopes inside it whose count is not 0,
// and itself while it is a shield or is ending. When only its own ending is left, its anchor is
// queued, and so its turn comes to close its holds and to end.
#ifndef BIND_PROMISE_STOP_QUEUE_H
#define BIND_PROMISE_STOP_QUEUE_H

#include "bind/work/work.h"

// Puts a member, a hold or a scope's anchor at the front of the queue, unless it is in there.
void stop_queue_add(Runtime *rt, TaskRef ref);

void scope_add_unended(Scope *scope);
void scope_remove_unended(Runtime *rt, Scope *scope);

static inline bool is_claimed(const Runtime *rt, TaskRef ref) {
    return task_of(rt, ref)->has_extra && task_extra(&rt->tasks, ref)->list == LIST_STOPPED;
}

// Has the scope of a member or a hold wait for it. From then on, only stop_release drops the task.
void stop_claim(Runtime *rt, TaskRef ref);
void stop_release(Runtime *rt, TaskRef ref);

// As scope_adopt, for a task that may be claimed.
bool stop_move(Runtime *rt, Scope *scope, TaskRef ref);

#endif
