// Makes, schedules and drops tasks and microjobs, off their quick paths: see work.h.
#include "bind/work/work.h"

#include "bind/work/pause.h"
#include "bind/work/timing.h"

void microjob_add_slowly(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count) {
    Scope *scope = job.owner;
    Loop *loop = scope->loop;
    Ring *ring = &loop->schedule.rings[queue];
    if (count > MOST_MICROJOB_VALUES) {
        pack_values(L, count);
        job.packed = true;
        job.value_count = count = 1;
    }
    if (UNLIKELY(loop->values[queue].room < count) && !scope->cancelled)
        values_reserve(rt, L, &loop->values[queue], count);
    if (scope->cancelled) {
        if (job.action == ACTION_NATIVE) native_free(&rt->natives, lua_touserdata(L, -1));
        lua_pop(L, count);
        return;
    }
    if (ring_full(ring) && !ring_grow(ring, &rt->tasks.memory)) raise_no_memory(L);
    if (rt->observer)
        rt->observer->note(rt, &(Note){NOTE_SCHEDULED, loop, 0, queue, ring->added, job.action,
                                       job.origin, .L = L, .count = count, .packed = job.packed});
    values_add(L, &loop->values[queue], count);
    ring_add(ring, job);
    host_note_work(&rt->host);
    scope->refs++;
}

void tasks_add_pages(Runtime *rt, lua_State *L, size_t count) {
    while (rt->tasks.room < count) {
        lua_State *store = store_new(rt, L, NIL_SLOT + 1);
        lua_settop(store, NIL_SLOT);
        if (!tasks_add_page(&rt->tasks, store)) {
            store_drop(rt, store);
            raise_no_memory(L);
        }
    }
}

bool task_reserve_quietly(Runtime *rt, const Scope *scope) {
    return ids_reserve(&rt->ids, &rt->tasks) && clocks_reserve(scope) &&
           (scope->loop->root.cancelled || timers_reserve(&scope->loop->schedule.timers)) &&
           (!needs_extra(rt, scope) || tasks_add_extras(&rt->tasks, rt->tasks.open->first));
}

// Pops one value, or a pair. The pool must have room. A task that is given a scope gets an extra,
// for which its page must be ready.
ALWAYS_INLINE TaskRef make_task(Runtime *rt, lua_State *L, Scope *scope, TaskKind kind,
                                Action action, bool is_pair, bool is_packed, Origin origin) {
    TaskPage *page = rt->tasks.open;
    TaskRef ref;
    *tasks_take(&rt->tasks, &ref) = (Task){.kind = kind,
                                           .action = action,
                                           .paired = is_pair,
                                           .packed = is_packed,
                                           .has_extra = scope != NULL};
    if (scope) {
        page->extras[ref % PAGE_TASKS] = (TaskExtra){.owner = scope, .origin = origin};
        bool is_timed = is_timer_kind(kind) ||
                        (kind == TASK_IMMEDIATE && !scope->loop->schedule.profile.has_node_queues);
        scope_link_last(rt, ref,
                        kind == TASK_SCOPE ? LIST_CHILDREN
                        : is_timed         ? LIST_TIMERS
                                           : LIST_WORK);
        scope->refs++;
    }
    task_set_values(page->values, L, ref, is_pair);
    return ref;
}

TaskRef task_new_quietly(Runtime *rt, lua_State *L, Scope *scope, TaskKind kind, Action action) {
    const TaskPage *page = rt->tasks.open;
    if (LIKELY(page->extras) || tasks_add_extras(&rt->tasks, page->first))
        return make_task(rt, L, scope, kind, action, false, false, 0);
    lua_pop(L, 1);
    return 0;
}

// Runs no finalizer.
static void add_second_slots(lua_State *L, TaskPage *page) {
    if (!lua_checkstack(page->values, PAGE_TASKS + 2)) raise_no_memory(L);
    lua_settop(page->values, NIL_SLOT + PAGE_TASKS);
    page->has_pairs = true;
}

TaskRef task_new(Runtime *rt, lua_State *L, Scope *scope, TaskKind kind, Action action, int count,
                 Origin origin) {
    bool is_pair = count == 2 && (action == ACTION_CALL || action == ACTION_RESOLVE);
    if (count > 1 && !is_pair) pack_values(L, count);
    task_reserve(rt, L, scope);
    host_note_work(&rt->host);
    if (is_pair && !rt->tasks.open->has_pairs) add_second_slots(L, rt->tasks.open);
    if (UNLIKELY(scope->cancelled)) {
        if (action == ACTION_NATIVE) native_free(&rt->natives, lua_touserdata(L, -1));
        lua_pop(L, 1 + is_pair);
        return 0;
    }
    return make_task(rt, L, needs_extra(rt, scope) ? scope : NULL, kind, action, is_pair,
                     count > 1 && !is_pair, origin);
}

void member_drop(Runtime *rt, TaskRef ref) {
    TaskExtra *extra = task_extra(&rt->tasks, ref);
    Scope *scope = extra->owner;
    scope->idle_refs -= extra->is_idle;
    scope_unlink(rt, ref);
    task_give_slot(rt, ref, task_of(rt, ref));
    scope_unref(rt, scope);
}

void task_note(Runtime *rt, TaskRef ref, NoteKind kind) {
    if (task_stands_in(task_of(rt, ref))) return;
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

// `start` is when a timer's delay began, or NEVER for now.
static void finish_scheduling(Runtime *rt, Scope *scope, TaskRef ref, Time start) {
    Task *task = task_of(rt, ref);
    if (LIKELY(!task->has_extra && !rt->observer)) return;
    if (task->state == TASK_ARMED && UNLIKELY(scope->paused_by || scope->clock)) {
        Time now = clock_start(&scope->loop->schedule.clock);
        timer_stop(rt, ref, scope->clock && start != NEVER ? start : now);
        timer_start(rt, ref, now);
    }
    task_note_scheduled(rt, ref);
}

void task_schedule(Runtime *rt, TaskRef ref, int64_t delay) {
    if (!ref) return;
    Scope *scope = task_scope(rt, ref);
    Task *task = task_of(rt, ref);
    task->delay = (uint64_t)delay;
    task->keeps_alive = true;
    schedule_add(&scope->loop->schedule, ref, task, task->kind);
    finish_scheduling(rt, scope, ref, NEVER);
}

void task_schedule_first(Runtime *rt, TaskRef ref) {
    if (!ref) return;
    Scope *scope = task_scope(rt, ref);
    task_set_keeps_alive(rt, ref, true);
    schedule_add_first(&scope->loop->schedule, ref);
    finish_scheduling(rt, scope, ref, NEVER);
}

void task_rearm_slowly(Runtime *rt, TaskRef ref, Time start) {
    Scope *scope = task_scope(rt, ref);
    Schedule *schedule = &scope->loop->schedule;
    Task *task = task_of(rt, ref);
    if (rt->observer && task->state != TASK_LOOSE) task_note(rt, ref, NOTE_DROPPED);
    if (task->state == TASK_CLOCKED) timer_stop(rt, ref, start);
    schedule_count(schedule, task, -1);
    schedule_arm(schedule, ref, task, start);
    schedule_count(schedule, task, 1);
    finish_scheduling(rt, scope, ref, start);
}

void task_set_keeps_alive(Runtime *rt, TaskRef ref, bool keeps_alive) {
    Scope *scope = task_scope(rt, ref);
    Task *task = task_of(rt, ref);
    int change = keeps_alive - (int)task->keeps_alive;
    schedule_count(&scope->loop->schedule, task, -1);
    task->keeps_alive = keeps_alive;
    schedule_count(&scope->loop->schedule, task, 1);
    if (task->state == TASK_CLOCKED) clock_count_alive(rt, scope->clock, change);
    if (task->has_extra && task->action != ACTION_ALARM) task_set_idle(rt, ref, !keeps_alive);
}

void hold_release(Runtime *rt, Task *task) {
    Native *native = task->data;
    task->kind = TASK_MEMBER;
    task->blockers = 0;
    rt->host.hold_count--;
    line_leave(&native->offer);
    if (native->has_starter) {
        lua_pushnil(rt->shelf);
        lua_rawsetp(rt->shelf, SHELF_HOLD_STARTERS, native); // the key is there: this cannot raise
    }
    native_free(&rt->natives, native);
}

void task_drop(Runtime *rt, TaskRef ref) {
    Task *task = task_of(rt, ref);
    Scope *scope = task_scope(rt, ref);
    if (UNLIKELY(rt->observer) && task->state != TASK_CLEARED &&
        (task->state != TASK_LOOSE || task->kind == TASK_HOLD))
        task_note(rt, ref, NOTE_DROPPED);
    if (task->state == TASK_CLOCKED) timer_leave_clock(rt, ref);
    if (task->state == TASK_PARKED) task_leave_parked(rt, ref);
    schedule_drop(&scope->loop->schedule, ref, task);
    ids_remove(&rt->ids, &rt->tasks, task);
    bool has_extra = task->has_extra;
    if (has_extra) {
        scope_unlink(rt, ref);
        task_set_idle(rt, ref, false);
    }
    if (task->running) {
        task->state = TASK_CLEARED;
        return;
    }

    Native *native = NULL;
    if (UNLIKELY(task->kind == TASK_HOLD))
        hold_release(rt, task);
    else if (UNLIKELY(task->action == ACTION_NATIVE))
        native = lua_touserdata(task_store(rt, ref), task_slot(ref));
    task_give_slot(rt, ref, task);
    if (has_extra) scope_unref(rt, scope);
    if (native) native_free(&rt->natives, native);
}

const char *task_kind_name(const Task *task) {
    static const char *const names[] = {"pending", "poll",    "immediate", "close",
                                        "frame",   "timeout", "interval"};
    if (task->kind == TASK_HOLD) return ((const Native *)task->data)->what;
    if (task->kind == TASK_MICROJOB) return task->level == QUEUE_TICKS ? "tick" : "microtask";
    return names[task->kind];
}
