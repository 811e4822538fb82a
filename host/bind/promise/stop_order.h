// The two waits of rule 3. Each goes from an older thing to a newer one, or to an operation, so
// they can never form a circle.
//
// 1. A stopped function that may take time to end *blocks* the older stopped functions that await
//    it, and the promises in between. So does a group, a scope's cancel, and an operation that
//    lingers. A member counts its blockers in its task.
// 2. A `defer` waits while its function's `unended` counts any other stopped function.
#ifndef BIND_PROMISE_STOP_ORDER_H
#define BIND_PROMISE_STOP_ORDER_H

#include "bind/promise/promise.h"

// Sorts a chain of members and anchors that are linked by `next`, and returns the last.
TaskRef stop_sort_newest_first(Runtime *rt, TaskRef *first);

typedef struct StopPlan {
    Runtime *rt;
    Scope *scope;  // that is being stopped
    TaskRef until; // where its tasks end in the queue
} StopPlan;

// A Lua function that takes a StopPlan. Before any of those tasks has ended, it finds which of them
// block others, and doubts the requests that they wait for.
int stop_plan(lua_State *L);

// For a stopped function that has only now begun to await something that is stopped too.
void stop_plan_await(Runtime *rt, lua_State *L, Promise *function);

// Queues what waited for nothing but this promise, which has ended. Cannot raise.
void stop_unblock(Runtime *rt, lua_State *L, const Promise *promise);

// Count the function at `index` as stopped, and as ended, in those that have started it. Neither
// can raise.
void started_count(lua_State *L, int index);
void started_uncount(Runtime *rt, lua_State *L, int index);

#endif
