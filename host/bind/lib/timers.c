// Timers, immediates, frames, ticks and microtasks for scripts, and the clock.
#include "bind/lib/parts.h"

#include "bind/base/arguments.h"
#include "bind/promise/waiters.h"
#include "bind/work/starter.h"
#include "bind/work/timing.h"

#include <math.h>

// So that Ctrl-C and the watchdog can end a long block.
#define BLOCK_SLICE (10 * MILLISECOND)

// The callback and its arguments are the whole stack.
ALWAYS_INLINE int add_task(Runtime *rt, lua_State *L, TaskKind kind, int count, int64_t delay) {
    lh_id id;
    starter_bind(rt, L, 1);
    task_add(rt, L, kind, ACTION_CALL, count, origin_here(rt, L), delay, &id);
    lua_pushinteger(L, id);
    return 1;
}

// setTimeout and setInterval.
ALWAYS_INLINE int set_timer(lua_State *L, TaskKind kind, const char *usage) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, usage);
    int64_t delay = check_delay(L, 2, usage);
    int top = lua_gettop(L);
    if (top > 2)
        lua_remove(L, 2);
    else
        lua_settop(L, 1);
    return add_task(rt, L, kind, top > 2 ? top - 1 : 1, delay);
}

static int set_timeout(lua_State *L) { return set_timer(L, TASK_TIMEOUT, "setTimeout(fn, ms)"); }
static int set_interval(lua_State *L) { return set_timer(L, TASK_INTERVAL, "setInterval(fn, ms)"); }

static int set_immediate(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "setImmediate(fn, ...)");
    return add_task(rt, L, TASK_IMMEDIATE, lua_gettop(L), 0);
}

static int request_frame(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "requestAnimationFrame(fn)");
    lua_settop(L, 1);
    return add_task(rt, L, TASK_FRAME, 1, 0);
}

// Those who wait for a frame share promises, so that ten thousand of them make little garbage. They
// do not all share one, since waking its waiters is a single job, which no budget can split.
static int next_frame(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Loop *loop = current_loop(rt);
    if (loop->next_frame && loop->next_frame_number == loop->schedule.frames.count &&
        !loop->root.cancelled && ++loop->next_frame_callers % FRAME_SHARERS)
        return task_push(rt, L, loop->next_frame);
    loop->next_frame_callers = 0;
    Origin origin = origin_here(rt, L);
    promise_new_in(rt, L, &loop->root, ROLE_FRAME, SLOT_ROLE, 0)->frame =
        (uint32_t)loop->schedule.frames.count + 1;
    lua_pushvalue(L, -1);
    loop->next_frame = task_new(rt, L, &loop->root, TASK_FRAME, ACTION_RESOLVE, 1, origin);
    loop->next_frame_number = loop->schedule.frames.count;
    task_schedule(rt, loop->next_frame, 0);
    return 1;
}

static int next_tick(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "nextTick(fn, ...)");
    starter_bind(rt, L, 1);
    Origin origin = origin_here(rt, L);
    // Two calls, so that each ring's address is a constant, and no store has to wait for it.
    if (schedule_tick_queue(&current_loop(rt)->schedule) == QUEUE_TICKS)
        microjob_add(rt, L, rt->scope, QUEUE_TICKS, ACTION_CALL, lua_gettop(L), origin);
    else
        microjob_add(rt, L, rt->scope, QUEUE_MICROTASKS, ACTION_CALL, lua_gettop(L), origin);
    return 0;
}

static int queue_microtask(lua_State *L) {
    Runtime *rt = runtime_of(L);
    check_callable(L, 1, "queueMicrotask(fn)");
    if (lua_gettop(L) > 1) lua_settop(L, 1);
    starter_bind(rt, L, 1);
    microjob_add(rt, L, rt->scope, QUEUE_MICROTASKS, ACTION_CALL, 1, origin_here(rt, L));
    return 0;
}

// 0 for nil, false, or an id that is spent.
static inline TaskRef check_id(Runtime *rt, lua_State *L) {
    int is_integer;
    lh_id id = lua_tointegerx(L, 1, &is_integer);
    if (UNLIKELY(!is_integer) && lua_toboolean(L, 1) && lua_type(L, 1) != LUA_TNUMBER)
        raise_bad_argument(L, 1, "id", "the number that setTimeout or its like returned");
    return task_find(rt, id);
}

static int clear(lua_State *L) {
    Runtime *rt = runtime_of(L);
    TaskRef ref = check_id(rt, L);
    if (!ref) return 0;
    // The rest is the host's, and a script that clears every id must not lose a result of I/O.
    Task *task = task_of(rt, ref);
    TaskKind kind = task->kind;
    if (is_timer_kind(kind) || kind == TASK_IMMEDIATE || kind == TASK_FRAME)
        task_drop_at(rt, ref, task);
    return 0;
}

static int set_keeps_alive(lua_State *L, bool keeps_alive) {
    Runtime *rt = runtime_of(L);
    TaskRef ref = check_id(rt, L);
    if (ref) task_set_keeps_alive(rt, ref, keeps_alive);
    lua_pushboolean(L, ref != 0);
    return 1;
}

static int ref(lua_State *L) { return set_keeps_alive(L, true); }
static int unref(lua_State *L) { return set_keeps_alive(L, false); }

static int refresh(lua_State *L) {
    Runtime *rt = runtime_of(L);
    TaskRef ref;
    // Making room is the only part of task_reserve that can run a finalizer.
    while ((ref = check_id(rt, L)) && UNLIKELY(rt->tasks.room < room_for_task(task_scope(rt, ref))))
        tasks_make_room(rt, L, room_for_task(task_scope(rt, ref)));
    Task *task = ref ? task_of(rt, ref) : NULL;
    bool is_timer = task && is_timer_kind(task->kind);
    if (is_timer) {
        const Scope *scope = task_scope(rt, ref);
        task_reserve(rt, L, scope);
        Schedule *schedule = &scope->loop->schedule;
        schedule_disturb(schedule, MOMENT_TIME_USED);
        if (ref != schedule->chosen) task_rearm(rt, ref, task, schedule_arming_time(schedule));
    }
    lua_pushboolean(L, is_timer);
    return 1;
}

static int now(lua_State *L) {
    Schedule *schedule = &current_loop(runtime_of(L))->schedule;
    schedule_disturb(schedule, MOMENT_TIME_USED);
    push_time(L, &schedule->clock, clock_start(&schedule->clock));
    return 1;
}

static int block(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Time span = time_from_ms(check_ms(L, 1, "loophost.block(ms)"));
    luaL_argcheck(L, span < DELAY_NEVER * MILLISECOND, 1, "that would block for ever");
    Schedule *schedule = &current_loop(rt)->schedule;
    if (schedule->clock.kind != REAL_CLOCK) {
        schedule_disturb(schedule, MOMENT_TIME_USED);
        clock_block(&schedule->clock, span);
        return 0;
    }
    for (Time end = system_time() + span + 1, left; (left = end - system_time()) > 0;) {
        watchdog_check(rt, L);
        system_sleep(time_min(left, BLOCK_SLICE));
    }
    return 0;
}

// Whether loophost.pending() lists the task: it keeps the current loop alive, and is not paused.
static bool keeps_alive(Runtime *rt, TaskRef ref) {
    const Task *task = task_of(rt, ref);
    const Scope *scope = task_scope(rt, ref);
    if (!task->keeps_alive || task_stands_in(task) || scope->loop != current_loop(rt)) return false;
    if (task->state == TASK_CLOCKED || task->state == TASK_PARKED) return !scope->paused_by;
    return task->state != TASK_FROZEN &&
           (task->state != TASK_LOOSE || task->kind == TASK_HOLD || task->kind == TASK_INTERVAL);
}

// Takes a copy first, as making the entry may run a finalizer that clears the task.
static void push_entry(Runtime *rt, lua_State *L, TaskRef ref) {
    Task task = *task_of(rt, ref);
    Origin origin = task_origin(rt, ref);
    if (task.state == TASK_CLOCKED) {
        task.deadline = timer_due(rt, ref, clock_start(&current_loop(rt)->schedule.clock));
        task.state = TASK_ARMED;
    }
    lua_pushstring(L, task_kind_name(&task));
    lua_createtable(L, 0, 4);
    lua_insert(L, -2);
    lua_setfield(L, -2, "kind");
    origin_push(rt, L, origin);
    lua_setfield(L, -2, "origin");
    if (task.id) {
        lua_pushinteger(L, (lua_Integer)task.id);
        lua_setfield(L, -2, "id");
    }
    if (task.state != TASK_ARMED || task.kind == TASK_IMMEDIATE) return;
    if (task.deadline == NEVER)
        lua_pushnumber(L, HUGE_VAL);
    else
        push_time(L, &current_loop(rt)->schedule.clock, task.deadline);
    lua_setfield(L, -2, "due");
}

static int pending(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_newtable(L);
    lua_Integer count = 0;
    for (TaskRef ref = 0; (ref = tasks_after(&rt->tasks, ref));) {
        if (!keeps_alive(rt, ref)) continue;
        push_entry(rt, L, ref);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

void timers_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"setTimeout", set_timeout},
                                         {"setInterval", set_interval},
                                         {"setImmediate", set_immediate},
                                         {"requestAnimationFrame", request_frame},
                                         {"nextFrame", next_frame},
                                         {"clearTimeout", clear},
                                         {"clearInterval", clear},
                                         {"clearImmediate", clear},
                                         {"cancelAnimationFrame", clear},
                                         {"nextTick", next_tick},
                                         {"queueMicrotask", queue_microtask},
                                         {"ref", ref},
                                         {"unref", unref},
                                         {"refresh", refresh},
                                         {"now", now},
                                         {"block", block},
                                         {"pending", pending},
                                         {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
