// Stops everything in a loop: see shutdown.h.
#include "bind/run/shutdown.h"

#include "bind/base/traceback.h"
#include "bind/promise/census.h"
#include "bind/promise/holds.h"
#include "bind/promise/stop.h"
#include "bind/promise/stop_queue.h"
#include "bind/run/drive.h"
#include "bind/work/handlers.h"
#include "bind/work/uncaught.h"

// The root of a loop cannot be cancelled while clean-up still needs it. So its work is given to a
// new scope, its stand-in, and that is cancelled. One that an earlier shutdown has given up on
// stays where it is: nested, they would go ever deeper.

static void adopt(Runtime *rt, lua_State *L, Scope *scope, TaskRef ref) {
    if (!stop_move(rt, scope, ref)) raise_no_memory(L);
}

// Pops a promise, and makes it the scope's newest member if it was the root's.
static void enlist(Runtime *rt, lua_State *L, Scope *scope) {
    tasks_make_room(rt, L, 1);
    Promise *promise = lua_touserdata(L, -1);
    if (promise->state != PENDING || promise_scope(rt, promise) != &scope->loop->root) {
        lua_pop(L, 1);
    } else if (promise->member) {
        adopt(rt, L, scope, promise->member);
        lua_pop(L, 1);
    } else if (!(promise->member = task_new_quietly(rt, L, scope, TASK_MEMBER, ACTION_NONE))) {
        raise_no_memory(L);
    }
}

// Gives a task of the root to the stand-in. Streams and other holds with no promise stay open, and
// a rejection that is about to be judged must still be reported.
static void adopt_task(Runtime *rt, lua_State *L, Scope *scope, TaskRef ref) {
    const Task *task = task_of(rt, ref);
    bool stays = task->kind == TASK_LIST || task->kind == TASK_SCOPE || task->running ||
                 (task->kind == TASK_HOLD && !hold_has_promise(rt, ref)) ||
                 task->action == ACTION_JUDGE;
    if (stays || task_scope(rt, ref) != &scope->loop->root) return;
    adopt(rt, L, scope, ref);
    // Its promise stays in the root, and must not clear this timer again.
    if (task->action == ACTION_EXPIRE)
        ((Promise *)lua_touserdata(task_store(rt, ref), task_slot(ref)))->role = ROLE_NONE;
}

// Moves the scopes that are right inside the root into the stand-in.
static void adopt_children(Runtime *rt, lua_State *L, Scope *scope) {
    for (TaskRef ref = scope->parent->lists[LIST_CHILDREN].first, next; ref; ref = next) {
        next = task_after(rt, ref);
        Scope *child = anchored_scope(rt, ref);
        if (!child->depth) continue; // a stand-in, or the root of a scenario
        adopt(rt, L, scope, ref);
        if (child->unended) {
            scope_add_unended(scope);
            scope_remove_unended(rt, child->parent);
        }
        child->parent = scope;
        scope_push(rt, L, child);
        scope_push(rt, L, scope);
        lua_setiuservalue(L, -2, SCOPE_PARENT);
        lua_pop(L, 1);
    }
}

// Makes the promises of those scopes that are groups members of the stand-in.
static void adopt_groups(Runtime *rt, lua_State *L, Scope *scope) {
    lua_newtable(L);
    lua_Integer count = 0;
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        task_push_value(rt, L, ref);
        if (lua_getiuservalue(L, -1, SCOPE_PROMISE) != LUA_TNIL)
            lua_rawseti(L, -3, ++count);
        else
            lua_pop(L, 1);
        lua_pop(L, 1);
    }
    for (lua_Integer i = 1; i <= count; i++) {
        lua_rawgeti(L, -1, i);
        enlist(rt, L, scope);
    }
    lua_pop(L, 1);
}

// Gives the stand-in the root's jobs in the ring, but for those that pass an error on.
static void adopt_microjobs(Runtime *rt, Scope *scope, Ring *ring) {
    for (uint64_t number = ring->taken; number != ring->added; number++) {
        Microjob *job = ring_at(ring, number);
        if (job->owner != scope->parent || job->action == ACTION_REPORT ||
            job->action == ACTION_CONCLUDE)
            continue;
        job->owner = scope;
        scope->refs++;
        scope_unref(rt, scope->parent);
    }
}

// runtime, the new scope
static int cancel_all(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = lua_touserdata(L, 2);
    Loop *loop = scope->loop;
    activation_check(rt, L);
    handlers_keep_exit(rt, L);
    lua_Integer functions = census_push(rt, L, loop);
    adopt_children(rt, L, scope);
    for (TaskRef ref = 0; (ref = tasks_after(&rt->tasks, ref));) adopt_task(rt, L, scope, ref);
    loop->next_frame = 0;
    for (lua_Integer i = 1; i <= functions; i++) {
        lua_rawgeti(L, -1, i);
        enlist(rt, L, scope);
    }
    adopt_groups(rt, L, scope);
    adopt_microjobs(rt, scope, &loop->schedule.rings[QUEUE_TICKS]);
    adopt_microjobs(rt, scope, &loop->schedule.rings[QUEUE_MICROTASKS]);
    loop->will_notify = false;
    loop->shutdown_age = rt->last_age;
    stop_begin(rt, L, scope, (Note){.change = "shutdown"});
    return 0;
}

// Drives the loop until the stand-in's stop is over, an interrupt comes, or it is `ends_at`.
static void drive_clean_up(Runtime *rt, lua_State *L, const Scope *scope, Time ends_at) {
    Loop *loop = scope->loop;
    Clock *clock = &loop->schedule.clock;
    bool is_hosts = clock->kind == HOST_CLOCK;
    if (is_hosts) clock_switch(clock, REAL_CLOCK); // the host is not there to move it
    uint64_t interrupts = rt->watchdog.interrupts;
    for (Time left; scope->is_ending && !rt->closed && rt->watchdog.interrupts == interrupts &&
                    (left = ends_at - system_time()) > 0;) {
        rt->host.stopping = false; // as after an error in the clean-up
        lh_status status = drive(rt, L, loop,
                                 (Limits){INT64_MAX, left, .sleeps = true, .gives_up = true,
                                          .sleep_left = &left, .while_ending = scope});
        if (status != LH_BUSY || rt->watchdog.abort) break;
    }
    if (is_hosts) clock_switch(clock, HOST_CLOCK);
}

// The stand-in whose stop is not over, or NULL. That of a shutdown that was interrupted is one too.
static Scope *find_ending_stand_in(const Runtime *rt, const Loop *loop) {
    for (TaskRef ref = loop->root.lists[LIST_CHILDREN].last; ref;
         ref = task_extra(&rt->tasks, ref)->prev) {
        Scope *child = anchored_scope(rt, ref);
        if (!child->depth && child->is_ending) return child;
    }
    return NULL;
}

// Drives the loop until its stops are over, or else cuts them short. False in that case.
static bool finish_clean_up(Runtime *rt, lua_State *L, const Loop *loop, Time ends_at) {
    bool has_ended = true;
    for (Scope *scope; has_ended && !rt->closed && (scope = find_ending_stand_in(rt, loop));) {
        scope_ref_idly(scope);
        drive_clean_up(rt, L, scope, ends_at);
        has_ended = !scope->is_ending;
        if (!has_ended && !rt->watchdog.abort && !rt->closed) {
            lua_pushcfunction(L, stop_expire);
            lua_pushlightuserdata(L, rt);
            lua_pushlightuserdata(L, scope);
            if (!call_guarded(rt, L, 2, 0)) report_uncaught_now(rt, L);
        }
        scope_unref_idle(rt, scope);
    }
    return has_ended;
}

bool loop_shut_down(Runtime *rt, lua_State *L, Time grace) {
    Loop *loop = current_loop(rt);
    if (rt->scope != &loop->root) return false;
    lua_pushcfunction(L, cancel_all);
    lua_pushlightuserdata(L, rt);
    Scope *scope = scope_new(rt, L);
    // It stands in for the root, so it has the root's time and depth.
    scope->parent_mark = scope->depth = 0;
    scope->shown_as = NULL;
    lua_pushvalue(L, -1);
    scope_ref(rt, L);
    loop->is_shutting_down = true;
    if (loop == &rt->base) atomic_store(&rt->watchdog.interrupts_soon, false); // it has had its way
    if (!call_guarded(rt, L, 2, 0)) report_uncaught_now(rt, L);
    bool has_ended = finish_clean_up(rt, L, loop, time_add(system_time(), grace));
    scope_unref(rt, scope);
    return has_ended;
}
