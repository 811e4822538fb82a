// Runs the host's callbacks, and collects those that other threads have posted.
#ifndef BIND_WORK_CALLBACKS_H
#define BIND_WORK_CALLBACKS_H

#include "bind/work/work.h"

typedef void HostFunction(lua_State *L, void *data);

// Pops `count` values, and calls one of the host's functions on them, with the data of `native`.
// An error is reported as uncaught.
void native_run_other(Runtime *rt, lua_State *L, Native *native, HostFunction *run, int count);

// The same for its own callback. With `once`, that is released as soon as it returns.
static inline void native_run(Runtime *rt, lua_State *L, Native *native, int count, bool once) {
    native->is_spent |= once;
    native_run_other(rt, L, native, native->callback.run, count);
}

// The Native of the hold with that id, or NULL.
static inline Native *hold_find(const Runtime *rt, lh_id id) {
    TaskRef ref = rt->closed ? 0 : task_find(rt, id);
    return ref && task_of(rt, ref)->kind == TASK_HOLD ? task_of(rt, ref)->data : NULL;
}

// The same for the hold that a task of the host was queued for.
static inline Native *native_find_owner(const Runtime *rt, const Native *native) {
    return native->owner ? hold_find(rt, native->owner) : NULL;
}

// Has the tasks of a new hold run on behalf of the present starter: see starter.h.
void hold_keep_starter(Runtime *rt, lua_State *L, lh_id hold);

// Turns what other threads have posted into tasks.
void natives_collect_mail(Runtime *rt, lua_State *L);

#endif
