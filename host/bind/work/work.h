// Work as Lua sees it: an action and its values, in a scope. A microjob waits in a ring for the
// checkpoint; a task has a record, and can be found and cleared.
#ifndef BIND_WORK_WORK_H
#define BIND_WORK_WORK_H

#include "bind/work/scope.h"
#include "core/phases.h"

// Each is followed by the values that it takes.
typedef enum Action {
    ACTION_CALL,     // callback, arguments
    ACTION_REACT,    // waiter, the promise that has settled
    ACTION_RESUME,   // an async function's promise
    ACTION_ADOPT,    // promise, the promise or thenable that it follows, and a thenable's method
    ACTION_RESOLVE,  // promise, values
    ACTION_EXPIRE,   // the promise that p:timeout made
    ACTION_NOTICE,   // a promise that was rejected with no handler
    ACTION_JUDGE,    // the same, in a task
    ACTION_REPORTED, // the same, at the end of the checkpoint that followed its report
    ACTION_HANDLED,  // the same, now with a handler
    ACTION_REPORT,   // see run_report
    ACTION_DISPATCH, // target, type, arguments
    ACTION_LISTEN,   // listener, whether it is of its backlog, arguments
    ACTION_NOTIFY,   // an observer, or nil for all that have changes
    ACTION_AGENDA,   // none: see agenda.h
    ACTION_CONCLUDE, // a scope whose stop is over, and whose promise has yet to settle
    ACTION_NATIVE,   // a Native, as a light userdata
    ACTION_UNPARK,   // none; the microjob's origin is the parked task
    ACTION_MARKER,   // a scope whose parked work runs in this task's place: see pause.h
    ACTION_ALARM,    // a scope whose clock has a timer that is due: see timing.h
    ACTION_NONE      // for a task that never runs
} Action;

#define MOST_MICROJOB_VALUES 8 // more are packed

void microjob_add_slowly(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count);

// Pops `count` values, at least one. A cancelled scope takes no work.
ALWAYS_INLINE void microjob_add(Runtime *rt, lua_State *L, Scope *scope, RingKind queue,
                                Action action, int count, Origin origin) {
    Ring *ring = &rt->base.schedule.rings[queue];
    ValueQueue *values = &rt->base.values[queue];
    Microjob job = {scope, origin, (uint8_t)action, (uint8_t)count, false};
    if (UNLIKELY(!is_base_root(rt, scope) || count > MOST_MICROJOB_VALUES || values->room < count ||
                 ring_full(ring) || rt->observer || host_is_asleep(&rt->host))) {
        microjob_add_slowly(rt, L, queue, job, count);
        return;
    }
    ring_add(ring, job);
    values_add(L, values, count);
}

void tasks_add_pages(Runtime *rt, lua_State *L, size_t count);

static inline void tasks_make_room(Runtime *rt, lua_State *L, size_t count) {
    if (UNLIKELY(rt->tasks.room < count)) tasks_add_pages(rt, L, count);
}

static inline bool needs_extra(const Runtime *rt, const Scope *scope) {
    return !is_base_root(rt, scope) || rt->observer;
}

// Whether a task can be added to the loop and armed, if it needs no extra.
ALWAYS_INLINE bool has_room(const Runtime *rt, const Loop *loop) {
    const Timers *timers = &loop->schedule.timers;
    return rt->tasks.room >= 2 && ids_have_room(&rt->ids) && timers_have_room(timers);
}

// The task, and a group of timers on each clock from its own outward.
static inline size_t room_for_task(const Scope *scope) {
    return 2 + (scope->clock ? (size_t)scope->clock->scope->depth : 0);
}

// As task_reserve for a pool that has that room, so that it can neither raise nor run a
// finalizer. False if memory ran out.
bool task_reserve_quietly(Runtime *rt, const Scope *scope);

// Makes room to add one task to the scope and to arm one timer in its loop.
ALWAYS_INLINE void task_reserve(Runtime *rt, lua_State *L, const Scope *scope) {
    if (LIKELY(has_room(rt, scope->loop) && !scope->clock &&
               (rt->tasks.open->extras || !needs_extra(rt, scope))))
        return;
    while (rt->tasks.room < room_for_task(scope)) tasks_add_pages(rt, L, room_for_task(scope));
    if (!task_reserve_quietly(rt, scope)) raise_no_memory(L);
}

// Pops `count` values, at least one, into a loose task. Returns 0 if the scope is cancelled.
TaskRef task_new(Runtime *rt, lua_State *L, Scope *scope, TaskKind kind, Action action, int count,
                 Origin origin);

// Pops a value into a task that is never scheduled, whether or not its scope is cancelled. The pool
// must have room. Returns 0 if memory ran out.
TaskRef task_new_quietly(Runtime *rt, lua_State *L, Scope *scope, TaskKind kind, Action action);

// Dropping such a task takes less than task_drop.
void member_drop(Runtime *rt, TaskRef ref);

// These must follow task_new with no allocation in between. The second goes ahead of its queue.
void task_schedule(Runtime *rt, TaskRef ref, int64_t delay);
void task_schedule_first(Runtime *rt, TaskRef ref);

void task_rearm_slowly(Runtime *rt, TaskRef ref, Time start);

void task_set_keeps_alive(Runtime *rt, TaskRef ref, bool keeps_alive);

// Ends a task at once. One that is running is freed by the next call, after it has returned.
void task_drop(Runtime *rt, TaskRef ref);

// Frees the Native of a hold, whose task is then a hold no more.
void hold_release(Runtime *rt, Task *task);

// Tells the observer, which there must be.
void task_note(Runtime *rt, TaskRef ref, NoteKind kind);

// Gives it its serial, and tells the tracer.
void task_note_scheduled(Runtime *rt, TaskRef ref);

// A marker or an alarm only stands for other tasks, and is shown to nobody.
static inline bool task_stands_in(const Task *task) {
    return task->action == ACTION_MARKER || task->action == ACTION_ALARM;
}

static inline Scope *task_scope(Runtime *rt, TaskRef ref) {
    return task_of(rt, ref)->has_extra ? task_extra(&rt->tasks, ref)->owner : &rt->base.root;
}

static inline Origin task_origin(const Runtime *rt, TaskRef ref) {
    return task_of(rt, ref)->has_extra ? task_extra(&rt->tasks, ref)->origin : 0;
}

#define NIL_SLOT (PAGE_TASKS + 1)

// A callback with one argument is common enough to be spared a pack.
static inline int task_second_slot(TaskRef ref) { return NIL_SLOT + task_slot(ref); }

// Pops one value, or a pair.
ALWAYS_INLINE void task_set_values(lua_State *store, lua_State *L, TaskRef ref, bool is_pair) {
    if (UNLIKELY(is_pair)) {
        lua_xmove(L, store, 2);
        lua_copy(store, -1, task_second_slot(ref));
        lua_copy(store, -2, task_slot(ref));
        lua_pop(store, 2);
    } else {
        lua_xmove(L, store, 1);
        lua_replace(store, task_slot(ref));
    }
}

ALWAYS_INLINE void task_give_slot(Runtime *rt, TaskRef ref, const Task *task) {
    lua_State *store = task_store(rt, ref);
    if (UNLIKELY(task->paired)) lua_copy(store, NIL_SLOT, task_second_slot(ref));
    lua_copy(store, NIL_SLOT, task_slot(ref));
    tasks_free(&rt->tasks, ref);
}

// Gives a new task its id; for 0, returns one that is spent.
static inline lh_id task_identify(Runtime *rt, TaskRef ref) {
    if (!ref) return ids_skip(&rt->ids);
    lh_id id = ids_add(&rt->ids, ref);
    task_of(rt, ref)->id = (uint64_t)id;
    return id;
}

// task_new and task_schedule in one, for the current scope. Unless `id` is NULL, the task gets one.
ALWAYS_INLINE TaskRef task_add(Runtime *rt, lua_State *L, TaskKind kind, Action action, int count,
                               Origin origin, int64_t delay, lh_id *id) {
    TaskRef ref;
    if (UNLIKELY(needs_extra(rt, rt->scope) || !has_room(rt, &rt->base) ||
                 host_is_asleep(&rt->host) ||
                 (count > 1 && (count > 2 || !rt->tasks.open->has_pairs)))) {
        ref = task_new(rt, L, rt->scope, kind, action, count, origin);
        if (id) *id = task_identify(rt, ref);
        task_schedule(rt, ref, delay);
        return ref;
    }
    lua_State *store = rt->tasks.open->values;
    Task *task = tasks_take(&rt->tasks, &ref);
    if (id) *id = ids_add(&rt->ids, ref);
    *task = (Task){.kind = kind,
                   .action = action,
                   .delay = (uint64_t)delay,
                   .keeps_alive = true,
                   .paired = count > 1,
                   .id = id ? (uint64_t)*id : 0};
    schedule_add(&rt->base.schedule, ref, task, kind);
    task_set_values(store, L, ref, count > 1);
    return ref;
}

// Starts a timer's delay anew. Needs task_reserve.
ALWAYS_INLINE void task_rearm(Runtime *rt, TaskRef ref, Task *task, Time start) {
    if (UNLIKELY(task->has_extra || rt->observer))
        task_rearm_slowly(rt, ref, start);
    else
        schedule_arm(&rt->base.schedule, ref, task, start);
}

// Pushes its values, and returns their count.
ALWAYS_INLINE int task_push_at(Runtime *rt, lua_State *L, TaskRef ref, const Task *task) {
    if (LIKELY(!task->paired)) {
        bool packed = task->packed;
        task_push_value(rt, L, ref);
        return packed ? unpack_values(L) : 1;
    }
    lua_State *store = task_store(rt, ref);
    lua_pushvalue(store, task_slot(ref));
    lua_pushvalue(store, task_second_slot(ref));
    lua_xmove(store, L, 2);
    return 2;
}

static inline int task_push(Runtime *rt, lua_State *L, TaskRef ref) {
    return task_push_at(rt, L, ref, task_of(rt, ref));
}

// task_drop, for the hot paths.
ALWAYS_INLINE void task_drop_at(Runtime *rt, TaskRef ref, Task *task) {
    if (UNLIKELY(task->has_extra) || UNLIKELY(task->running) ||
        UNLIKELY(task->action >= ACTION_NATIVE)) {
        task_drop(rt, ref);
        return;
    }
    schedule_drop_counted(&rt->base.schedule, ref, task);
    ids_remove(&rt->ids, &rt->tasks, task);
    task_give_slot(rt, ref, task);
}

static inline TaskRef task_find(const Runtime *rt, lh_id id) {
    return ids_find(&rt->ids, &rt->tasks, id);
}

// What loophost.pending() calls a task of the schedule.
const char *task_kind_name(const Task *task);

// Whether the drive would go on with a microtask, without a look at anything else.
ALWAYS_INLINE bool may_run_microtask(Runtime *rt, const Progress *progress) {
    // It is not draining them after a main script has called run.
    return progress->fuel > 0 && !needs_attention(rt) &&
           progress->loop->schedule.draining == QUEUE_MICROTASKS;
}

// For a microtask that is about to queue another. If that would be the very next job, pays for it,
// and the caller may run it at once.
ALWAYS_INLINE bool claim_microtask(Runtime *rt, Progress *progress) {
    if (ring_count(&progress->loop->schedule.rings[QUEUE_MICROTASKS]) ||
        !may_run_microtask(rt, progress))
        return false;
    progress->fuel--;
    return true;
}

#endif
