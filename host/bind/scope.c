#include "bind/scope.h"

#include "bind/arguments.h"
#include "bind/async.h"
#include "bind/events.h"
#include "bind/failure.h"
#include "bind/native.h"
#include "bind/traceback.h"

#include <stdlib.h>

#define MOST_DEPTH 1000

bool scope_call(Runtime *rt, lua_State *L, Scope *scope, int count, int results) {
    Scope *outer = rt->scope;
    rt->scope = scope;
    bool succeeded = call_traced(rt, L, count, results);
    rt->scope = outer;
    return succeeded;
}

static Scope *child_of(Runtime *rt, TaskRef anchor) {
    return lua_touserdata(task_store(rt, anchor), task_slot(anchor));
}

// ---- Cancelling ----

bool is_cancellation(Runtime *rt, lua_State *L, int index) {
    return lua_istable(L, index) &&
           lua_topointer(L, index) == lua_topointer(rt->shelf, SHELF_CANCELLATION);
}

void scope_to_cancel_trace(lua_State *L) {
    while (lua_isuserdata(L, -1)) {
        if (lua_getiuservalue(L, -1, SCOPE_CANCEL_TRACE) == LUA_TNIL) {
            lua_pop(L, 1);
            lua_getiuservalue(L, -1, SCOPE_PARENT);
        }
        lua_replace(L, -2);
    }
}

static void run_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise->role = ROLE_NONE;
    if (current_loop(rt)->ran_out) return;
    lua_getiuservalue(L, index, SLOT_ROLE);
    if (!call_traced(rt, L, 0, 0)) report_uncaught(rt, L);
}

void scope_keep_finally(Runtime *rt, lua_State *L, int index, Promise *promise) {
    promise_enlist(rt, L, index, promise);
    if (promise->member)
        task_own_first(rt, promise->member);
    else
        run_finally(rt, L, index, promise); // cancelled already
}

static void cancel_member(Runtime *rt, lua_State *L, TaskRef member) {
    task_push(rt, L, member);
    int index = lua_gettop(L);
    Promise *promise = lua_touserdata(L, index);
    promise->member = 0;
    member_drop(rt, member);
    if (promise->role == ROLE_FINALLY) run_finally(rt, L, index, promise);
    async_cancel(rt, L, index, promise);
    lua_pop(L, 1);
}

static void move_children_last(Runtime *rt, const Scope *scope) {
    for (TaskRef ref = scope->first, last = scope->last, next; ref; ref = next) {
        next = ref == last ? 0 : task_extra(&rt->tasks, ref)->next;
        if (task_of(rt, ref)->kind == TASK_SCOPE) task_own_last(rt, ref);
    }
}

// As a stack unwinds, the inner scopes go first, and then the newest work: an async function is
// closed before the one that called it. The `finally` handlers were put at the front, so they come
// last, the oldest first. Clean-up may clear any task, so the list is read anew each time.
static void cancel_work(Runtime *rt, lua_State *L, Scope *scope) {
    rt->scope = scope;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    scope->cancelled = true;
    rt->waiters_spent++;
    scope_push(rt, L, scope);
    listeners_cancel(L, lua_gettop(L));
    move_children_last(rt, scope);
    while (scope->last) {
        TaskRef ref = scope->last;
        switch ((TaskKind)task_of(rt, ref)->kind) {
        case TASK_MEMBER: cancel_member(rt, L, ref); break;
        case TASK_HOLD: hold_cancel(rt, L, ref); break;
        case TASK_SCOPE: {
            Scope *child = child_of(rt, ref);
            child->holds++;
            cancel_work(rt, L, child);
            rt->scope = scope;
            task_disown(rt, ref);
            scope_release(rt, child);
            break;
        }
        default: task_drop(rt, ref); break;
        }
    }
    lua_pop(L, 1);
}

static int cancel_protected(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    cancel_work(rt, L, rt->scope);
    if (rt->watches_signals) handlers_update_signals(rt, L);
    return 0;
}

bool scope_cancel(Runtime *rt, lua_State *L, Scope *scope) {
    Scope *outer = rt->scope;
    Frame frame = {.from = L, .cleaning = true};
    frame_enter(rt, &frame);
    lua_pushcfunction(L, cancel_protected);
    lua_pushlightuserdata(L, rt);
    rt->scope = scope;
    bool succeeded = call_traced(rt, L, 1, 0);
    for (Scope *inner; (inner = rt->scope) != scope; scope_release(rt, inner)) // after an error
        rt->scope = inner->parent;
    rt->scope = outer;
    rt->frame = frame.parent;
    return succeeded;
}

// ---- Pausing ----
// Timers are frozen at once. Other work is set aside when its turn comes.

static void freeze(Runtime *rt, const Scope *scope, Time now) {
    for (TaskRef ref = scope->first; ref; ref = task_extra(&rt->tasks, ref)->next) {
        const Task *task = task_of(rt, ref);
        if (task->kind == TASK_SCOPE) freeze(rt, child_of(rt, ref), now);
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
        if (task->kind == TASK_SCOPE && !child_of(rt, ref)->paused)
            count += find_frozen(rt, child_of(rt, ref), list ? list + count : NULL);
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

// Held work is older than anything that is queued, so it goes to the front, the newest first. That
// of an inner scope which was paused later is also older than what that scope holds.
static void release_held(Runtime *rt, lua_State *L, const Scope *scope) {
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
        bool is_job = task->kind == TASK_PARKED;
        JobRing *ring = &schedule->rings[is_job ? task->delay : 0];
        if (is_job && jobs_full(ring) && !jobs_grow(ring, &rt->tasks.memory)) raise_no_memory(L);
        schedule_remove(schedule, ref, task);
        schedule_count(schedule, task, 1);
        if (is_job) {
            Scope *owner = task_scope(rt, ref);
            owner->holds++;
            jobs_add_first(ring, (Job){.owner = owner, .origin = ref, .action = ACTION_UNPARK});
        } else {
            schedule_add_first(schedule, ref);
        }
    }
}

void scope_park(Runtime *rt, lua_State *L, JobQueue queue, Job job, int count) {
    TaskRef ref = task_new(rt, L, job.owner, TASK_PARKED, job.action, count, job.origin);
    if (!ref) return;
    task_of(rt, ref)->delay = queue;
    const Scope *paused = scope_paused_by(job.owner);
    task_hold_back(rt, ref, paused ? paused : job.owner);
    task_note_scheduled(rt, ref);
    if (!paused) release_held(rt, L, job.owner); // a finalizer has resumed it
}

static void resume_work(Runtime *rt, lua_State *L, Scope *scope) {
    // Each timer may need a group, and making room for those may run a finalizer that adds more.
    size_t count;
    while (rt->tasks.room < (count = find_frozen(rt, scope, NULL))) tasks_make_room(rt, L, count);
    if (!scope->paused || scope_is_cancelled(scope)) return;
    if (scope->anchor) release_held(rt, L, scope);
    if (count && !scope_paused_by(scope->parent)) thaw(rt, L, scope, count);
    scope->paused = false;
}

// ---- What scripts call ----

static Scope *check_scope(Runtime *rt, lua_State *L, const char *usage) {
    return check_self(rt, L, SHELF_SCOPE_META, "scope", usage);
}

// Calls the function at `function` with what follows it, and releases the scope.
static int call_in(Runtime *rt, lua_State *L, Scope *scope, int function) {
    bool succeeded = scope_call(rt, L, scope, lua_gettop(L) - function, LUA_MULTRET);
    scope_release(rt, scope);
    if (!succeeded) raise_failure(L, false);
    return lua_gettop(L) - function + 1;
}

static int run(lua_State *L) {
    Runtime *rt = runtime_of(L);
    const Scope *scope = check_scope(rt, L, "scope:run(fn, ...)");
    check_callable(L, 2, "scope:run(fn, ...)");
    if (scope_is_cancelled(scope))
        return luaL_error(L, "this scope has been cancelled; make a new one");
    lua_pushvalue(L, 1);
    return call_in(rt, L, scope_hold(rt, L), 2);
}

static int unscoped(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "loophost.unscoped(fn, ...)");
    scope_push(rt, L, &current_loop(rt)->root);
    return call_in(rt, L, scope_hold(rt, L), 1);
}

static int cancel(lua_State *L) {
    Runtime *rt = runtime_of(L);
    if (!check_scope(rt, L, "scope:cancel()")->cancelled) {
        trace_push_caller(L, "cancelled here");
        lua_setiuservalue(L, 1, SCOPE_CANCEL_TRACE);
    }
    frame_check(rt, L);
    lua_pushvalue(L, 1);
    Scope *scope = scope_hold(rt, L);
    bool succeeded = scope_cancel(rt, L, scope);
    scope_release(rt, scope);
    if (!succeeded) raise_failure(L, false);
    return 0;
}

static int pause(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Scope *scope = check_scope(rt, L, "scope:pause()");
    scope->paused = true;
    freeze(rt, scope, clock_start(&scope->loop->schedule.clock));
    return 0;
}

static int resume(lua_State *L) {
    Runtime *rt = runtime_of(L);
    resume_work(rt, L, check_scope(rt, L, "scope:resume()"));
    return 0;
}

static int new_scope(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Scope *parent = rt->scope;
    if (parent->depth == MOST_DEPTH)
        return luaL_error(L,
                          "scopes nest %d deep at most; make this one with "
                          "loophost.unscoped(loophost.scope)",
                          MOST_DEPTH);
    Scope *scope = lua_newuserdatauv(L, sizeof *scope, SCOPE_SLOTS);
    *scope = (Scope){.loop = parent->loop, .parent = parent, .depth = parent->depth + 1};
    shelf_set_metatable(rt, L, SHELF_SCOPE_META);
    scope_push(rt, L, parent);
    lua_setiuservalue(L, -2, SCOPE_PARENT);
    return 1;
}

static int is_cancelled(lua_State *L) {
    lua_pushboolean(L, is_cancellation(runtime_of(L), L, 1));
    return 1;
}

void scopes_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg methods[] = {
        {"run", run}, {"cancel", cancel}, {"pause", pause}, {"resume", resume}, {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__close", cancel}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"scope", new_scope}, {"unscoped", unscoped}, {"isCancelled", is_cancelled}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_SCOPE_META, "Scope", methods, metamethods);
    runtime_set_functions(rt, L, functions);
}
