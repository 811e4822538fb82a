#include "bind/work/work.h"

#include "bind/base/traceback.h"

void microjob_add_slowly(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count) {
    Scope *scope = job.owner;
    Loop *loop = scope->loop;
    Ring *ring = &loop->schedule.rings[queue];
    if (count > MOST_MICROJOB_VALUES) {
        pack_values(L, count);
        job.packed = true;
        job.value_count = count = 1;
    }
    if (UNLIKELY(loop->values[queue].room < count) && !scope_is_cancelled(scope))
        values_reserve(rt, L, &loop->values[queue], count);
    if (scope_is_cancelled(scope)) {
        if (job.action == ACTION_NATIVE) native_free(&rt->natives, lua_touserdata(L, -1));
        lua_pop(L, count);
        return;
    }
    if (ring_full(ring) && !ring_grow(ring, &rt->tasks.memory)) raise_no_memory(L);
    values_add(L, &loop->values[queue], count);
    ring_add(ring, job);
    scope->refs++;
    if (rt->observer)
        rt->observer->note(
            rt, &(Note){NOTE_SCHEDULED, loop, 0, queue, ring->added - 1, job.action, job.origin});
}

void tasks_add_pages(Runtime *rt, lua_State *L, size_t count) {
    while (rt->tasks.room < count) {
        lua_State *store = store_new(rt, L, NIL_SLOT);
        lua_settop(store, NIL_SLOT);
        if (!tasks_add_page(&rt->tasks, store)) {
            store_drop(rt, store);
            raise_no_memory(L);
        }
    }
}

bool task_reserve_quietly(Runtime *rt, const Scope *scope) {
    return ids_reserve(&rt->ids, &rt->tasks) &&
           (scope->loop->root.cancelled || timers_reserve(&scope->loop->schedule.timers)) &&
           (!needs_extra(rt, scope) || tasks_add_extras(&rt->tasks, rt->tasks.open->first));
}

ALWAYS_INLINE void own_between(Runtime *rt, TaskRef ref, TaskExtra *extra, TaskRef prev,
                               TaskRef next) {
    Scope *scope = extra->owner;
    extra->prev = prev;
    extra->next = next;
    *(prev ? &task_extra(&rt->tasks, prev)->next : &scope->first) = ref;
    *(next ? &task_extra(&rt->tasks, next)->prev : &scope->last) = ref;
}

ALWAYS_INLINE void disown(Runtime *rt, TaskRef ref, TaskExtra *extra) {
    Scope *scope = extra->owner;
    if (extra->prev == ref) return;
    *(extra->prev ? &task_extra(&rt->tasks, extra->prev)->next : &scope->first) = extra->next;
    *(extra->next ? &task_extra(&rt->tasks, extra->next)->prev : &scope->last) = extra->prev;
    extra->prev = ref;
}

void task_disown(Runtime *rt, TaskRef ref) { disown(rt, ref, task_extra(&rt->tasks, ref)); }

void task_own_first(Runtime *rt, TaskRef ref) {
    task_disown(rt, ref);
    own_between(rt, ref, task_extra(&rt->tasks, ref), 0, task_scope(rt, ref)->first);
}

void task_own_last(Runtime *rt, TaskRef ref) {
    task_disown(rt, ref);
    own_between(rt, ref, task_extra(&rt->tasks, ref), task_scope(rt, ref)->last, 0);
}

// Needs task_reserve, and pops one value. The task is a list of its own, as an anchor must be.
ALWAYS_INLINE TaskRef make_task(Runtime *rt, lua_State *L, Scope *scope, Task task, Origin origin) {
    TaskPage *page = rt->tasks.open;
    TaskRef ref;
    task.has_extra = needs_extra(rt, scope);
    Task *record = tasks_take(&rt->tasks, &ref);
    task.prev = task.next = ref;
    *record = task;
    if (task.has_extra) {
        TaskExtra *extra = &page->extras[ref % PAGE_TASKS];
        *extra = (TaskExtra){.owner = scope, .origin = origin};
        own_between(rt, ref, extra, scope->last, 0);
        scope->refs++;
    }
    task_set_value(page->values, L, ref);
    return ref;
}

TaskRef task_new(Runtime *rt, lua_State *L, Scope *scope, TaskKind kind, Action action, int count,
                 Origin origin) {
    if (count > 1) pack_values(L, count);
    task_reserve(rt, L, scope);
    if (UNLIKELY(scope_is_cancelled(scope))) {
        if (action == ACTION_NATIVE) native_free(&rt->natives, lua_touserdata(L, -1));
        lua_pop(L, 1);
        return 0;
    }
    return make_task(rt, L, scope, (Task){.kind = kind, .action = action, .packed = count > 1},
                     origin);
}

TaskRef member_new(Runtime *rt, lua_State *L, Scope *scope, int index) {
    task_reserve(rt, L, scope);
    if (UNLIKELY(scope_is_cancelled(scope))) return 0;
    lua_pushvalue(L, index);
    return make_task(rt, L, scope, (Task){.kind = TASK_MEMBER, .action = ACTION_NONE}, 0);
}

void member_drop(Runtime *rt, TaskRef ref) {
    TaskExtra *extra = task_extra(&rt->tasks, ref);
    Scope *scope = extra->owner;
    disown(rt, ref, extra);
    task_give_slot(rt, ref);
    scope_unref(rt, scope);
}

static void task_note(Runtime *rt, TaskRef ref, NoteKind kind) {
    Note note = {.kind = kind,
                 .loop = task_scope(rt, ref)->loop,
                 .task = ref,
                 .action = task_of(rt, ref)->action,
                 .origin = task_origin(rt, ref)};
    rt->observer->note(rt, &note);
}

void task_note_scheduled(Runtime *rt, TaskRef ref) {
    if (task_of(rt, ref)->has_extra) task_extra(&rt->tasks, ref)->serial = ++rt->last_serial;
    if (rt->observer) task_note(rt, ref, NOTE_SCHEDULED);
}

static void finish_scheduling(Runtime *rt, Scope *scope, TaskRef ref) {
    Task *task = task_of(rt, ref);
    if (LIKELY(!task->has_extra && !rt->observer)) return;
    Schedule *schedule = &scope->loop->schedule;
    if (task->state == TASK_ARMED && scope_paused_by(scope))
        schedule_freeze(schedule, ref, clock_start(&schedule->clock));
    task_note_scheduled(rt, ref);
}

void task_schedule(Runtime *rt, TaskRef ref, int64_t delay) {
    if (!ref) return;
    Scope *scope = task_scope(rt, ref);
    Task *task = task_of(rt, ref);
    task->delay = (uint64_t)delay;
    task->keeps_alive = true;
    schedule_add(&scope->loop->schedule, ref, task, task->kind);
    finish_scheduling(rt, scope, ref);
}

void task_schedule_first(Runtime *rt, TaskRef ref) {
    if (!ref) return;
    Scope *scope = task_scope(rt, ref);
    task_set_keeps_alive(rt, ref, true);
    schedule_add_first(&scope->loop->schedule, ref);
    finish_scheduling(rt, scope, ref);
}

void task_rearm_slowly(Runtime *rt, TaskRef ref, Time start) {
    Scope *scope = task_scope(rt, ref);
    Schedule *schedule = &scope->loop->schedule;
    Task *task = task_of(rt, ref);
    if (rt->observer && task->state != TASK_LOOSE) task_note(rt, ref, NOTE_DROPPED);
    schedule_count(schedule, task, -1);
    schedule_arm(schedule, ref, task, start);
    schedule_count(schedule, task, 1);
    finish_scheduling(rt, scope, ref);
}

void task_set_keeps_alive(Runtime *rt, TaskRef ref, bool keeps_alive) {
    Schedule *schedule = &task_scope(rt, ref)->loop->schedule;
    Task *task = task_of(rt, ref);
    schedule_count(schedule, task, -1);
    task->keeps_alive = keeps_alive;
    schedule_count(schedule, task, 1);
}

void task_park(Runtime *rt, TaskRef ref, const Scope *paused) {
    schedule_count(&paused->loop->schedule, task_of(rt, ref), -1);
    task_of(rt, ref)->state = TASK_PARKED;
    list_insert(&rt->tasks, paused->anchor, ref, task_of(rt, ref));
}

void task_drop(Runtime *rt, TaskRef ref) {
    Task *task = task_of(rt, ref);
    Scope *scope = task_scope(rt, ref);
    if (UNLIKELY(rt->observer) && task->state != TASK_LOOSE && task->state != TASK_CLEARED)
        task_note(rt, ref, NOTE_DROPPED);
    schedule_drop(&scope->loop->schedule, ref, task);
    ids_remove(&rt->ids, &rt->tasks, task);
    bool has_extra = task->has_extra;
    if (has_extra) task_disown(rt, ref);
    if (task->running) {
        task->keeps_alive = false;
        task->state = TASK_CLEARED;
        return;
    }

    Native *native = NULL;
    if (UNLIKELY(task->kind == TASK_HOLD)) {
        rt->host.hold_count--;
        native = task->data;
    } else if (UNLIKELY(task->action == ACTION_NATIVE)) {
        native = lua_touserdata(task_store(rt, ref), task_slot(ref));
    }
    task_give_slot(rt, ref);
    if (has_extra) scope_unref(rt, scope);
    if (native) native_free(&rt->natives, native);
}

// The tasks that it takes to anchor a scope and all those around it, and then to add one.
static size_t room_to_anchor(const Scope *scope) { return (size_t)scope->depth + 3; }

// Pops the scope. If memory ran out, it refs nothing and returns NULL.
static Scope *ref_quietly(Runtime *rt, lua_State *L) {
    Scope *scope = lua_touserdata(L, -1);
    if (scope && !scope->refs) {
        lua_getiuservalue(L, -1, 1);
        Scope *parent = ref_quietly(rt, L);
        if (parent && task_reserve_quietly(rt, parent)) {
            lua_pushvalue(L, -1);
            scope->anchor =
                make_task(rt, L, parent, (Task){.kind = TASK_SCOPE, .action = ACTION_NONE}, 0);
        }
        if (parent) scope_unref(rt, parent);
    }
    lua_pop(L, 1);
    if (!scope) return &rt->base.root;
    if (!scope->anchor) return NULL;
    scope->refs++;
    return scope;
}

Scope *scope_ref(Runtime *rt, lua_State *L) {
    Scope *scope = lua_touserdata(L, -1);
    if (scope && !scope->refs) {
        luaL_checkstack(L, scope->depth + 2, NULL);
        tasks_make_room(rt, L, room_to_anchor(scope));
    }
    scope = ref_quietly(rt, L);
    if (UNLIKELY(!scope)) raise_no_memory(L);
    return scope;
}

Scope *scope_ref_for_task(Runtime *rt, lua_State *L) {
    Scope *scope = lua_touserdata(L, -1);
    if (scope) tasks_make_room(rt, L, room_to_anchor(scope));
    scope = scope_ref(rt, L);
    if (is_base_root(rt, scope) || task_reserve_quietly(rt, scope)) return scope;
    scope_unref(rt, scope);
    raise_no_memory(L);
}

Scope *scope_ref_for_microjob(Runtime *rt, lua_State *L, RingKind queue, int count) {
    const Scope *scope = lua_touserdata(L, -1);
    if (scope && !scope->loop->root.cancelled) {
        ValueQueue *values = &scope->loop->values[queue];
        while (values->room < count || (!scope->refs && rt->tasks.room < room_to_anchor(scope))) {
            values_reserve(rt, L, values, count);
            tasks_make_room(rt, L, room_to_anchor(scope));
        }
        Ring *ring = &scope->loop->schedule.rings[queue];
        if (ring_full(ring) && !ring_grow(ring, &rt->tasks.memory)) raise_no_memory(L);
    }
    return scope_ref(rt, L);
}

void scope_drop_anchor(Runtime *rt, Scope *scope) {
    TaskRef anchor = scope->anchor;
    scope->anchor = 0;
    task_drop(rt, anchor);
}

bool scope_call(Runtime *rt, lua_State *L, Scope *scope, int count, int results) {
    Scope *outer = rt->scope;
    rt->scope = scope;
    bool succeeded = call_guarded(rt, L, count, results);
    rt->scope = outer;
    return succeeded;
}

void scope_to_cancel_traceback(lua_State *L) {
    while (lua_isuserdata(L, -1)) {
        if (lua_getiuservalue(L, -1, SCOPE_CANCEL_TRACEBACK) == LUA_TNIL) {
            lua_pop(L, 1);
            lua_getiuservalue(L, -1, SCOPE_PARENT);
        }
        lua_replace(L, -2);
    }
}

const char *task_kind_name(const Task *task) {
    static const char *const names[] = {"pending", "poll",    "immediate", "close",
                                        "frame",   "timeout", "interval"};
    if (task->kind == TASK_HOLD) return ((const Native *)task->data)->what;
    if (task->kind == TASK_MICROJOB) return task->ring == QUEUE_TICKS ? "tick" : "microtask";
    return names[task->kind];
}
