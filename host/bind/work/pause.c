// Freezes and thaws a scope's timers, and parks its other work and hands that out again.
#include "bind/work/pause.h"

#include "bind/work/agenda.h"
#include "bind/work/dt.h"
#include "bind/work/timing.h"

#include <stdlib.h>

// With this many timers, a pause gives the scope a clock, so that the next one stops only its
// alarm.
#define MANY_TIMERS 256

// In tasks scheduled since, which stays right when the serials wrap around.
static uint32_t age_of(const Runtime *rt, TaskRef ref) {
    return rt->last_serial - task_extra(&rt->tasks, ref)->serial;
}

static Time loop_now(const Scope *scope) { return clock_start(&scope->loop->schedule.clock); }

// Records the scope's time and dt so far, as must be done before its rate changes.
static void mark_change(Scope *scope, Time now) {
    scope_mark_time(scope, now);
    scope_mark_frame(scope, now);
}

// ---- Timers ----

typedef struct Found {
    TaskRef ref;
    uint32_t age;
} Found;

// Whether a timer's delay is counting down.
static bool is_running_out(const Task *task) {
    return task->state == TASK_ARMED || task->state == TASK_CLOCKED ||
           (task->state == TASK_QUEUED && task->action == ACTION_ALARM);
}

// Counts the timers that go by the scope's time, and lists them unless `list` is NULL. Those of an
// inner scope that is paused or has a clock do not.
static size_t find_timers(Runtime *rt, const Scope *scope, Found *list) {
    size_t count = 0;
    for (TaskRef ref = scope->lists[LIST_TIMERS].first; ref; ref = task_after(rt, ref)) {
        if (task_of(rt, ref)->state != TASK_FROZEN && !is_running_out(task_of(rt, ref))) continue;
        if (list) list[count] = (Found){ref, age_of(rt, ref)};
        count++;
    }
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        const Scope *child = anchored_scope(rt, ref);
        if (!child->paused && !child->own_clock)
            count += find_timers(rt, child, list ? list + count : NULL);
    }
    return count;
}

// Stops the timers that find_timers would count.
static void freeze(Runtime *rt, const Scope *scope, Time now) {
    for (TaskRef ref = scope->lists[LIST_TIMERS].first; ref; ref = task_after(rt, ref))
        if (is_running_out(task_of(rt, ref))) timer_stop(rt, ref, now);
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        const Scope *child = anchored_scope(rt, ref);
        if (!child->paused && !child->own_clock) freeze(rt, child, now);
    }
}

static int oldest_first(const void *a, const void *b) {
    uint32_t first = ((const Found *)a)->age, second = ((const Found *)b)->age;
    return (first < second) - (first > second);
}

// What it takes to start a scope's timers, so that doing it cannot fail.
typedef struct Thaw {
    Found *list;
    size_t count;
} Thaw;

static bool make_room_in(Timers *timers, size_t count) {
    while (timers->capacity - timers->count <= count)
        if (!timers_grow(timers)) return false;
    return true;
}

// Makes room in the pool for the markers and an alarm, and with `walks` for a group for each of the
// scope's timers, whose count it returns. It repeats, as a finalizer may add timers meanwhile.
static size_t make_task_room(Runtime *rt, lua_State *L, const Scope *scope, bool walks) {
    for (;;) {
        size_t count = walks && !scope->own_clock ? find_timers(rt, scope, NULL) : 0;
        size_t room = count + (size_t)scope->depth + PARKED_LISTS + 3;
        if (rt->tasks.room >= room) return count;
        tasks_make_room(rt, L, room);
    }
}

// Lists the scope's timers, and makes room for them in `clock`, if there is one, and in the
// schedule. Runs no finalizer, and is false if memory ran out.
static bool thaw_prepare(Runtime *rt, Scope *scope, ScopeClock *clock, Thaw *thaw) {
    if (!task_reserve_quietly(rt, scope)) return false;
    if (!thaw->count) return true;
    if (!make_room_in(&scope->loop->schedule.timers, thaw->count) ||
        (clock && !make_room_in(&clock->timers, thaw->count)))
        return false;
    thaw->list = memory_new(&rt->tasks.memory, thaw->count * sizeof(Found));
    if (thaw->list) find_timers(rt, scope, thaw->list);
    return thaw->list != NULL;
}

// Starts the timers in the order in which they were armed before, so that ties run as they would
// have with no pause.
static void thaw_finish(Runtime *rt, Thaw *thaw, Time now) {
    if (!thaw->list) return;
    qsort(thaw->list, thaw->count, sizeof(Found), oldest_first);
    for (size_t i = 0; i < thaw->count; i++) {
        TaskRef ref = thaw->list[i].ref;
        if (task_of(rt, ref)->state != TASK_FROZEN) continue;
        if (task_of(rt, ref)->action ==
            ACTION_ALARM) // it was rounded for the clock that it has left
            clock_set_alarm(rt, anchored_scope(rt, ref)->own_clock, now);
        else
            timer_start(rt, ref, now);
    }
    memory_free(&rt->tasks.memory, thaw->list, thaw->count * sizeof(Found));
}

// Gives the scope a clock of its own, and moves its timers there.
static void give_clock(Runtime *rt, lua_State *L, Scope *scope) {
    ScopeClock *clock = lua_newuserdatauv(L, sizeof *clock, 0);
    *clock = (ScopeClock){.scope = scope, .timers = {.pool = &rt->tasks}};
    Thaw thaw = {.count = make_task_room(rt, L, scope, true)};
    scope_push(rt, L, scope);
    if (!scope->own_clock && !scope->cancelled) { // unless a finalizer has just seen to it
        if (!clock_add_alarm(rt, L, clock, scope->parent)) raise_no_memory(L);
        if (!thaw_prepare(rt, scope, clock, &thaw)) {
            clock_release(rt, clock);
            raise_no_memory(L);
        }
        lua_pushvalue(L, -2);
        lua_setiuservalue(L, -2, SCOPE_CLOCK);
        Time now = loop_now(scope);
        freeze(rt, scope, now);
        scope->own_clock = clock;
        scope_refresh(rt, scope);
        thaw_finish(rt, &thaw, now);
    }
    lua_pop(L, 2);
}

// Changes how fast the scope's clock runs, which moves only its alarm.
static void set_speed(Runtime *rt, lua_State *L, Scope *scope, double speed) {
    if (!scope->own_clock) give_clock(rt, L, scope);
    task_reserve(rt, L, scope);
    if (scope->cancelled) return;
    Time now = loop_now(scope);
    mark_change(scope, now);
    scope->speed = speed;
    clock_set_alarm(rt, scope->own_clock, now);
}

// ---- Other work ----

static int parked_list(const Task *task) {
    return task->kind == TASK_MICROJOB ? TASK_QUEUES + (int)task->level : (int)task->kind;
}

// Puts a task in the parked list of `scope`, which is kept in order of age.
// A task that `was_parked` in an outer scope is older than what this one has parked since.
static void park_in(Runtime *rt, Scope *scope, TaskRef ref, bool was_parked) {
    Task *task = task_of(rt, ref);
    TaskRef *first = &scope->parked[parked_list(task)], before = *first;
    schedule_count(&scope->loop->schedule, task, -1);
    task->state = TASK_PARKED;
    task->data = scope;
    if (!*first) {
        task->prev = task->next = *first = ref;
        return;
    }
    bool is_first = was_parked && age_of(rt, *first) < age_of(rt, ref);
    while (was_parked && !is_first && age_of(rt, task_of(rt, before)->prev) < age_of(rt, ref))
        before = task_of(rt, before)->prev;
    list_insert(&rt->tasks, before, ref, task);
    if (is_first) *first = ref;
}

void task_leave_parked(Runtime *rt, TaskRef ref) {
    Task *task = task_of(rt, ref);
    TaskRef *first = &((Scope *)task->data)->parked[parked_list(task)];
    if (*first == ref) *first = task->next == ref ? 0 : task->next;
    list_remove(&rt->tasks, task);
    task->source = 0;
    task->state = TASK_FROZEN;
}

static void drop_marker(Runtime *rt, TaskRef marker) {
    anchored_scope(rt, marker)->has_marker &= ~(1U << parked_list(task_of(rt, marker)));
    task_drop(rt, marker);
}

// Parks a task in the scope that has paused it. A paused scope's marker is dropped instead, as
// the next resume makes a new one.
static void park(Runtime *rt, TaskRef ref, bool was_parked) {
    Scope *scope = task_scope(rt, ref);
    if (task_of(rt, ref)->action == ACTION_MARKER && scope->paused)
        drop_marker(rt, ref);
    else
        park_in(rt, scope->paused_by, ref, was_parked);
}

void task_park(Runtime *rt, TaskRef ref) { park(rt, ref, false); }

// Makes room in each ring for which the scope has parked microjobs.
static void make_ring_room(Runtime *rt, lua_State *L, Scope *scope) {
    for (int queue = QUEUE_TICKS; queue <= QUEUE_MICROTASKS; queue++) {
        Ring *ring = &scope->loop->schedule.rings[queue];
        if (scope->parked[TASK_QUEUES + queue] && ring_full(ring) &&
            !ring_grow(ring, &rt->tasks.memory))
            raise_no_memory(L);
    }
}

// Puts a loose task at the front of its queue, or of its ring, which must have room.
static void queue_first(Runtime *rt, TaskRef ref) {
    Scope *scope = task_scope(rt, ref);
    const Task *task = task_of(rt, ref);
    if (task->kind != TASK_MICROJOB) {
        schedule_add_first(&scope->loop->schedule, ref);
        return;
    }
    scope->refs++;
    ring_add_first(&scope->loop->schedule.rings[task->level],
                   (Microjob){.owner = scope, .origin = ref, .action = ACTION_UNPARK});
}

// Takes a task out of the list in which it is parked, and leaves it loose.
static TaskRef loosen(Runtime *rt, TaskRef ref) {
    task_leave_parked(rt, ref);
    task_of(rt, ref)->state = TASK_LOOSE;
    schedule_count(&task_scope(rt, ref)->loop->schedule, task_of(rt, ref), 1);
    return ref;
}

void task_unpark(Runtime *rt, TaskRef ref) {
    if (task_of(rt, ref)->state == TASK_PARKED) queue_first(rt, loosen(rt, ref));
}

TaskRef marker_take(Runtime *rt, lua_State *L, TaskRef marker) {
    Scope *scope = anchored_scope(rt, marker);
    int list = parked_list(task_of(rt, marker));
    if (!scope->parked[list]) {
        drop_marker(rt, marker);
        return 0;
    }
    make_ring_room(rt, L, scope);
    TaskRef ref = loosen(rt, scope->parked[list]);
    if (scope->parked[list])
        queue_first(rt, marker);
    else
        drop_marker(rt, marker);
    if (!task_scope(rt, ref)->paused_by) return ref;
    park(rt, ref, true);
    return 0;
}

// Queues the marker that will hand out one parked list. Needs room in the pool and the rings.
// False if memory ran out.
static bool add_marker(Runtime *rt, lua_State *L, Scope *scope, int list) {
    scope_push(rt, L, scope);
    TaskRef marker =
        task_new_quietly(rt, L, scope, list < TASK_QUEUES ? list : TASK_MICROJOB, ACTION_MARKER);
    if (!marker) return false;
    scope->has_marker |= 1U << list;
    task_note_scheduled(rt, marker);
    if (list < TASK_QUEUES)
        task_set_keeps_alive(rt, marker, true);
    else
        task_of(rt, marker)->level = (unsigned)(list - TASK_QUEUES);
    // What an outer scope has yet to hand out may be older work of this one.
    Scope *outer = scope->parent;
    while (outer && !outer->parked[list]) outer = outer->parent;
    if (outer)
        park_in(rt, outer, marker, false);
    else
        queue_first(rt, marker);
    return true;
}

static void add_markers(Runtime *rt, lua_State *L, Scope *scope) {
    make_ring_room(rt, L, scope);
    for (int list = 0; list < PARKED_LISTS; list++)
        if (scope->parked[list] && !(scope->has_marker >> list & 1) &&
            !add_marker(rt, L, scope, list))
            raise_no_memory(L);
}

void microjob_park(Runtime *rt, lua_State *L, RingKind queue, Microjob job, int count,
                   TaskKind kind) {
    Scope *scope = job.owner;
    TaskRef ref = task_new(rt, L, scope, kind, job.action, count, job.origin);
    if (!ref) return;
    if (kind == TASK_MICROJOB)
        task_of(rt, ref)->level = queue;
    else
        task_set_keeps_alive(rt, ref, true);
    park_in(rt, scope->paused_by ? scope->paused_by : scope, ref, false);
    task_note_scheduled(rt, ref);
    if (scope->paused_by) return;
    make_task_room(rt, L, scope, false); // a finalizer has resumed it
    if (!scope->cancelled) add_markers(rt, L, scope);
}

// ---- Both ----

// After a change of `paused`. What waits in a paused scope wants no value, so the requests that it
// waits for are looked at again before the next hand-over.
static void note_pause(Runtime *rt, Scope *scope) {
    scope_refresh(rt, scope);
    if (!rt->has_requests) return;
    scope->has_changed_pause = true;
    scope_request_turn(rt, scope, TURN_REVIEW);
}

// Stops the scope's time and its timers. Its other work is parked when its turn comes.
static void begin_pause(Runtime *rt, lua_State *L, Scope *scope) {
    if (!scope->paused && !scope->own_clock && find_timers(rt, scope, NULL) >= MANY_TIMERS)
        give_clock(rt, L, scope);
    if (scope->paused || scope->cancelled) return;
    Time now = loop_now(scope);
    mark_change(scope, now);
    if (!scope->own_clock) freeze(rt, scope, now);
    scope->paused = true;
    note_pause(rt, scope);
    if (scope->own_clock) clock_set_alarm(rt, scope->own_clock, now);
}

// Starts the scope's time again, and its `timers`. Runs no finalizer.
static void end_pause(Runtime *rt, lua_State *L, Scope *scope, size_t timers) {
    Thaw thaw = {.count = timers};
    if (!thaw_prepare(rt, scope, scope->clock, &thaw)) raise_no_memory(L);
    Time now = loop_now(scope);
    mark_change(scope, now);
    scope->paused = false;
    if (scope->cancelled) scope->speed = 1;
    note_pause(rt, scope);
    thaw_finish(rt, &thaw, now);
    if (scope->own_clock) clock_set_alarm(rt, scope->own_clock, now);
}

static void resume(Runtime *rt, lua_State *L, Scope *scope) {
    if (!scope->paused) return;
    size_t timers = make_task_room(rt, L, scope, true);
    if (!scope->paused || scope->cancelled) return;
    add_markers(rt, L, scope);
    end_pause(rt, L, scope, timers);
}

void scope_let_run(Runtime *rt, lua_State *L, Scope *scope) {
    end_pause(rt, L, scope, make_task_room(rt, L, scope, true));
    // A cancelled scope can have no marker, and what is left here is little.
    for (int list = 0; list < PARKED_LISTS; list++) {
        while (scope->parked[list]) {
            make_ring_room(rt, L, scope);
            scope->parked[list] = task_of(rt, scope->parked[list])->prev;
            queue_first(rt, loosen(rt, scope->parked[list]));
        }
    }
}

// The protected part of scope_change. Its arguments are the runtime, scope, change and speed.
static int apply_change(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = lua_touserdata(L, 2);
    schedule_disturb(&scope->loop->schedule, MOMENT_TIME_USED);
    switch ((ScopeChange)lua_tointeger(L, 3)) {
    case CHANGE_PAUSE: begin_pause(rt, L, scope); break;
    case CHANGE_RESUME: resume(rt, L, scope); break;
    case CHANGE_SPEED: set_speed(rt, L, scope, lua_tonumber(L, 4)); break;
    }
    return 0;
}

void scope_change(Runtime *rt, lua_State *L, int index, ScopeChange change, double speed) {
    static const char *const names[] = {
        [CHANGE_PAUSE] = "pause", [CHANGE_RESUME] = "resume", [CHANGE_SPEED] = "speed"};
    Origin origin = origin_here(rt, L);
    if (scope_is_cancelled(lua_touserdata(L, index))) return;
    Budget *budget = &((Scope *)lua_touserdata(L, index))->budget;
    if (budget->is_held && change != CHANGE_SPEED) {
        budget->resumes = change == CHANGE_RESUME;
        return;
    }
    lua_pushcfunction(L, apply_change);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, index);
    lua_pushinteger(L, change);
    lua_pushnumber(L, speed);
    lua_pushvalue(L, index);
    Scope *scope = scope_ref(rt, L);
    int status = lua_pcall(L, 4, 0, 0);
    if (UNLIKELY(rt->observer) && status == LUA_OK)
        observer_tell(
            rt, (Note){NOTE_SCOPE, .origin = origin, .scope = scope, .change = names[change]});
    scope_unref(rt, scope);
    host_note_work(&rt->host);
    if (status != LUA_OK) lua_error(L);
}
