#include "bind/work/pause.h"

#include <stdlib.h>

static void freeze(Runtime *rt, const Scope *scope, Time now) {
    for (TaskRef ref = scope->first; ref; ref = task_extra(&rt->tasks, ref)->next) {
        const Task *task = task_of(rt, ref);
        if (task->kind == TASK_SCOPE) freeze(rt, anchored_scope(rt, ref), now);
        if (task->state == TASK_ARMED) schedule_freeze(&scope->loop->schedule, ref, now);
    }
}

typedef struct Frozen {
    TaskRef ref;
    uint32_t age; // in tasks scheduled since, which stays right when the serials wrap around
} Frozen;

// Counts the timers that a resume would thaw, and lists them unless `list` is NULL.
static size_t find_frozen(Runtime *rt, const Scope *scope, Frozen *list) {
    size_t count = 0;
    for (TaskRef ref = scope->first; ref; ref = task_extra(&rt->tasks, ref)->next) {
        const Task *task = task_of(rt, ref);
        if (task->kind == TASK_SCOPE && !anchored_scope(rt, ref)->paused)
            count += find_frozen(rt, anchored_scope(rt, ref), list ? list + count : NULL);
        if (task->state != TASK_FROZEN) continue;
        if (list)
            list[count] = (Frozen){ref, rt->last_serial - task_extra(&rt->tasks, ref)->serial};
        count++;
    }
    return count;
}

static int oldest_first(const void *a, const void *b) {
    uint32_t first = ((const Frozen *)a)->age, second = ((const Frozen *)b)->age;
    return (first < second) - (first > second);
}

// Arms the `count` timers in the order in which they were armed before, so that ties run as they
// would have with no pause.
static void thaw(Runtime *rt, lua_State *L, const Scope *scope, size_t count) {
    Schedule *schedule = &scope->loop->schedule;
    while (schedule->timers.capacity - schedule->timers.count < count)
        if (!timers_grow(&schedule->timers)) raise_no_memory(L);
    Frozen *list = memory_new(&rt->tasks.memory, count * sizeof *list);
    if (!list) raise_no_memory(L);
    find_frozen(rt, scope, list);
    qsort(list, count, sizeof *list, oldest_first);
    Time now = clock_start(&schedule->clock);
    for (size_t i = 0; i < count; i++) schedule_thaw(schedule, list[i].ref, now);
    memory_free(&rt->tasks.memory, list, count * sizeof *list);
}

// Parked work is older than anything that is queued, so it goes to the front, the newest first.
// That of an inner scope which was paused later is also older than what that scope refs.
static void release_parked(Runtime *rt, lua_State *L, const Scope *scope) {
    Schedule *schedule = &scope->loop->schedule;
    while (list_first(&rt->tasks, scope->anchor)) {
        TaskRef ref = task_of(rt, scope->anchor)->prev;
        Task *task = task_of(rt, ref);
        const Scope *inner = scope_paused_by(task_scope(rt, ref));
        if (inner && inner->depth > scope->depth) {
            list_remove(&rt->tasks, task);
            list_insert(&rt->tasks, task_of(rt, inner->anchor)->next, ref, task);
            continue;
        }
        bool is_microjob = task->kind == TASK_MICROJOB;
        Ring *ring = &schedule->rings[is_microjob ? task->ring : 0];
        if (is_microjob && ring_full(ring) && !ring_grow(ring, &rt->tasks.memory))
            raise_no_memory(L);
        schedule_remove(schedule, ref, task);
        schedule_count(schedule, task, 1);
        if (is_microjob) {
            Scope *owner = task_scope(rt, ref);
            owner->refs++;
            ring_add_first(ring,
                           (Microjob){.owner = owner, .origin = ref, .action = ACTION_UNPARK});
        } else {
            schedule_add_first(schedule, ref);
        }
    }
}

void scope_park(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count) {
    TaskRef ref = task_new(rt, L, job.owner, TASK_MICROJOB, job.action, count, job.origin);
    if (!ref) return;
    task_of(rt, ref)->ring = queue;
    const Scope *paused = scope_paused_by(job.owner);
    task_park(rt, ref, paused ? paused : job.owner);
    task_note_scheduled(rt, ref);
    if (!paused) release_parked(rt, L, job.owner); // a finalizer has resumed it
}

void scope_resume(Runtime *rt, lua_State *L, Scope *scope) {
    // Each timer may need a group, and making room for those may run a finalizer that adds more.
    size_t count;
    while (rt->tasks.room < (count = find_frozen(rt, scope, NULL))) tasks_make_room(rt, L, count);
    if (!scope->paused || scope_is_cancelled(scope)) return;
    if (scope->anchor) release_parked(rt, L, scope);
    if (count && !scope_paused_by(scope->parent)) thaw(rt, L, scope, count);
    scope->paused = false;
}

void scope_pause(Runtime *rt, Scope *scope) {
    scope->paused = true;
    freeze(rt, scope, clock_start(&scope->loop->schedule.clock));
}
