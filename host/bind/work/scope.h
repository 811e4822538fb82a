// How work comes to belong to a scope, and what keeps a scope alive. Unless they say otherwise, the
// functions here and above need their scope to have a reference, which the current one has.
#ifndef BIND_WORK_SCOPE_H
#define BIND_WORK_SCOPE_H

#include "bind/base/runtime.h"

// A scope's clock. Its timers wait here, by the scope's own time: see timing.h.
typedef struct ScopeClock {
    Scope *scope;
    Timers timers;
    size_t alive; // those among them that keep the loop alive
    TaskRef alarm;
    Time alarm_due;
    Time shown;           // the latest time that anybody was told
    Time pinned;          // the deadline of the timer that ran last,
    uint64_t pinned_turn; // which is the scope's time for the rest of that timers phase
} ScopeClock;

// These three take any scope.
static inline bool scope_is_cancelled(const Scope *scope) {
    while (!scope->cancelled && !scope->anchor && scope->parent) scope = scope->parent;
    return scope->cancelled;
}

// The nearest paused scope, from this one outward, or NULL.
static inline Scope *scope_paused_by(Scope *scope) {
    while (!scope->paused && !scope->anchor && scope->parent) scope = scope->parent;
    return scope->paused ? scope : scope->paused_by;
}

static inline bool scope_is_inside(const Scope *scope, const Scope *outer) {
    while (scope != outer && scope->parent) scope = scope->parent;
    return scope == outer;
}

// Neither cancelled nor paused.
static inline bool scope_is_active(const Scope *scope) {
    return !scope->cancelled && !scope->paused_by;
}

// Whether its next job may run without passing through the driver, which counts a measured scope's.
static inline bool scope_allows_shortcuts(const Scope *scope) {
    return scope_is_active(scope) && !scope->measured_by;
}

// Pushes a scope inside the current one.
Scope *scope_new(Runtime *rt, lua_State *L);

// Pops a string, and makes it the name of the scope below, which has no scopes inside it yet.
void scope_set_name(lua_State *L, Scope *scope);

// Pops a scope, and keeps it alive until scope_unref, before which nothing may raise. So the last
// two also make room, for one task of one value or for one microjob.
Scope *scope_ref(Runtime *rt, lua_State *L);
Scope *scope_ref_for_task(Runtime *rt, lua_State *L);
Scope *scope_ref_for_microjob(Runtime *rt, lua_State *L, RingKind queue, int count);

void scope_went_quiet(Runtime *rt, Scope *scope);

static inline void scope_unref(Runtime *rt, Scope *scope) {
    if (is_base_root(rt, scope)) return;
    REQUIRE(scope->refs > scope->idle_refs);
    if (UNLIKELY(--scope->refs == scope->idle_refs)) scope_went_quiet(rt, scope);
}

// For a reference that a group does not wait for.
static inline void scope_ref_idly(Scope *scope) {
    scope->refs++;
    scope->idle_refs++;
}

void scope_drop_anchor(Runtime *rt, Scope *scope);

static inline void scope_unref_idle(Runtime *rt, Scope *scope) {
    scope->idle_refs--;
    if (--scope->refs == 0 && !is_base_root(rt, scope)) scope_drop_anchor(rt, scope);
}

// Says whether the reference of a task that has an extra is such a one.
void task_set_idle(Runtime *rt, TaskRef ref, bool is_idle);

// Lets go of the scope that was kept anchored in case it was needed again.
void scopes_cool(Runtime *rt);

// Brings `paused_by` and `clock` up to date, in the scope and in those inside it.
void scope_refresh(Runtime *rt, Scope *scope);

void scope_charge_time(Runtime *rt, Scope *measured);

// Makes it the current one.
static inline void scope_enter(Runtime *rt, Scope *scope) {
    rt->scope = scope;
    if (UNLIKELY(scope->measured_by != rt->measured)) scope_charge_time(rt, scope->measured_by);
}

// The same, for a job.
static inline void scope_enter_job(Runtime *rt, Scope *scope) {
    scope_enter(rt, scope);
    for (Scope *counted = scope->measured_by; UNLIKELY(counted);
         counted = counted->parent->measured_by)
        counted->jobs_run++;
}

// Calls a function in a scope, as call_guarded does.
bool scope_call(Runtime *rt, lua_State *L, Scope *scope, int count, int results);

// Pops any scope, and then is lua_call in that scope.
void scope_run(Runtime *rt, lua_State *L, int count, int results);

// Replaces the scope on top with the one that scripts know it as, or nil.
void scope_to_shown(lua_State *L);

// Replaces the scope on top with the traceback of the call that cancelled it, or nil.
void scope_to_cancel_traceback(lua_State *L);

// The scope that is the value of an anchor, a marker or an alarm.
static inline Scope *anchored_scope(const Runtime *rt, TaskRef ref) {
    return lua_touserdata(task_store(rt, ref), task_slot(ref));
}

// The task after this one in its scope's list, or 0.
static inline TaskRef task_after(const Runtime *rt, TaskRef ref) {
    return task_extra(&rt->tasks, ref)->next;
}

ALWAYS_INLINE void link_between(Runtime *rt, TaskRef ref, ScopeList list, TaskRef prev,
                                TaskRef next) {
    TaskExtra *extra = task_extra(&rt->tasks, ref);
    Scope *scope = extra->owner;
    extra->list = list;
    extra->prev = prev;
    extra->next = next;
    *(prev ? &task_extra(&rt->tasks, prev)->next : &scope->lists[list].first) = ref;
    *(next ? &task_extra(&rt->tasks, next)->prev : &scope->lists[list].last) = ref;
}

// Puts a task that is in none of its owner's lists at the end of one.
ALWAYS_INLINE void scope_link_last(Runtime *rt, TaskRef ref, ScopeList list) {
    const Scope *scope = task_extra(&rt->tasks, ref)->owner;
    link_between(rt, ref, list, scope->lists[list].last, 0);
}

// Takes a task out of its owner's list, if it is in one.
ALWAYS_INLINE void scope_unlink(Runtime *rt, TaskRef ref) {
    TaskExtra *extra = task_extra(&rt->tasks, ref);
    Scope *scope = extra->owner;
    if (extra->prev == ref) return;
    *(extra->prev ? &task_extra(&rt->tasks, extra->prev)->next : &scope->lists[extra->list].first) =
        extra->next;
    *(extra->next ? &task_extra(&rt->tasks, extra->next)->prev : &scope->lists[extra->list].last) =
        extra->prev;
    extra->prev = ref;
}

// Gives a task to another scope of its loop. False if memory ran out.
bool scope_adopt(Runtime *rt, Scope *scope, TaskRef ref);

#endif
