// Makes scopes, anchors those that have work, and charges them for time: see scope.h.
#include "bind/work/scope.h"

#include "bind/base/traceback.h"
#include "bind/work/agenda.h"
#include "bind/work/budget.h"
#include "bind/work/timing.h"
#include "bind/work/work.h"

#define MOST_DEPTH 1000

// Anchoring takes a step for each scope outward that has no anchor. From this depth on, the last
// such chain is kept for the next job.
#define WARM_DEPTH 8

// A shield that is lifted only holds what its clean-up has left. Nesting in it, a function that
// starts itself again from its clean-up would go deeper each time.
static bool is_lifted_shield(const Scope *scope) {
    return scope->depth && scope->shown_as != scope && !scope->is_shield && !scope->cancelled;
}

Scope *scope_new(Runtime *rt, lua_State *L) {
    Scope *parent = rt->scope;
    while (is_lifted_shield(parent)) parent = parent->parent;
    if (parent->depth >= MOST_DEPTH)
        luaL_error(L,
                   "scopes nest %d deep at most; make this one with "
                   "loophost.unscoped(loophost.scope)",
                   MOST_DEPTH);
    Scope *scope = lua_newuserdatauv(L, sizeof *scope, SCOPE_SLOTS);
    *scope = (Scope){.loop = parent->loop,
                     .parent = parent,
                     .measured_by = parent->measured_by,
                     .group = parent->group,
                     .shown_as = scope,
                     .name = parent->name,
                     .data = parent->data,
                     .depth = parent->depth + 1,
                     .parent_mark = scope_now(parent, clock_start(&parent->loop->schedule.clock)),
                     .speed = 1,
                     .age = ++rt->coroutines.calls,
                     .is_expired = parent->is_expired};
    shelf_set_metatable(rt, L, SHELF_SCOPE_META);
    scope_push(rt, L, parent);
    lua_setiuservalue(L, -2, SCOPE_PARENT);
    return scope;
}

void scope_set_name(lua_State *L, Scope *scope) {
    scope->name = lua_tostring(L, -1);
    lua_setiuservalue(L, -2, SCOPE_NAME);
}

static void inherit(Scope *scope) {
    scope->paused_by = scope->paused ? scope : scope->parent->paused_by;
    scope->clock = scope->own_clock ? scope->own_clock : scope->parent->clock;
    if (scope->measured_by != scope) scope->measured_by = scope->parent->measured_by;
}

void scope_refresh(Runtime *rt, Scope *scope) {
    inherit(scope);
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref))
        scope_refresh(rt, anchored_scope(rt, ref));
}

// An anchor and an alarm for the scope and all those around it, and then a task.
static size_t room_to_anchor(const Scope *scope) { return 3 * (size_t)scope->depth + 3; }

// The scope is on top.
static void anchor(Runtime *rt, lua_State *L, Scope *scope, Scope *parent) {
    if (scope->own_clock && !clock_add_alarm(rt, L, scope->own_clock, parent)) return;
    lua_pushvalue(L, -1);
    scope->anchor = task_new_quietly(rt, L, parent, TASK_SCOPE, ACTION_NONE);
    if (!scope->anchor) {
        if (scope->own_clock) clock_release(rt, scope->own_clock);
        return;
    }
    task_set_idle(rt, scope->anchor, true);
    if (!scope->parent) return; // the root of a scenario's loop
    scope->cancelled |= parent->cancelled && !scope->is_shield;
    inherit(scope);
}

// Pops the scope. If memory ran out, it takes no reference and returns NULL.
static Scope *ref_quietly(Runtime *rt, lua_State *L) {
    Scope *scope = lua_touserdata(L, -1);
    if (scope && !scope->refs) {
        lua_getiuservalue(L, -1, SCOPE_PARENT);
        Scope *parent = ref_quietly(rt, L);
        if (parent) anchor(rt, L, scope, parent);
        if (parent) scope_unref(rt, parent);
    }
    lua_pop(L, 1);
    if (!scope) return &rt->base.root;
    if (!scope->anchor) return NULL;
    scope->refs++;
    return scope;
}

static int unanchored_depth(const Scope *scope) {
    int depth = 0;
    for (; scope && !scope->refs; scope = scope->parent) depth++;
    return depth;
}

Scope *scope_ref(Runtime *rt, lua_State *L) {
    Scope *scope = lua_touserdata(L, -1);
    if (scope && !scope->refs) {
        tasks_make_room(rt, L, room_to_anchor(scope));
        luaL_checkstack(L, unanchored_depth(scope) + 3, NULL);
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
    if (scope->depth > WARM_DEPTH && !rt->warm && rt->host.entries)
        scope_ref_idly(rt->warm = scope->parent);
    if (scope->own_clock) clock_release(rt, scope->own_clock);
    TaskRef ref = scope->anchor;
    scope->anchor = 0;
    member_drop(rt, ref);
}

void scopes_cool(Runtime *rt) {
    Scope *scope = rt->warm;
    if (!scope) return;
    scope_unref_idle(rt, scope); // while rt->warm is set, no other takes its place
    rt->warm = NULL;
}

void scope_went_quiet(Runtime *rt, Scope *scope) {
    Scope *group = scope->group;
    if (group && group->anchor && group->refs == group->idle_refs && !group->cancelled)
        scope_request_turn(rt, group, TURN_REVIEW);
    if (!scope->refs) scope_drop_anchor(rt, scope);
}

void task_set_idle(Runtime *rt, TaskRef ref, bool is_idle) {
    TaskExtra *extra = task_extra(&rt->tasks, ref);
    Scope *scope = extra->owner;
    if (extra->is_idle == is_idle) return;
    extra->is_idle = is_idle;
    if (!is_idle)
        scope->idle_refs--;
    else if (++scope->idle_refs == scope->refs && !is_base_root(rt, scope))
        scope_went_quiet(rt, scope);
}

void scope_charge_time(Runtime *rt, Scope *measured) {
    Time now = system_time();
    for (Scope *scope = rt->measured; scope; scope = scope->parent->measured_by) {
        scope->time_used += now - rt->measured_since;
        if (scope->budget.limit) budget_charge(rt, scope, now - rt->measured_since);
    }
    rt->measured = measured;
    rt->measured_since = now;
}

bool scope_call(Runtime *rt, lua_State *L, Scope *scope, int count, int results) {
    Scope *outer = rt->scope;
    scope_enter(rt, scope);
    bool succeeded = call_guarded(rt, L, count, results);
    scope_enter(rt, outer);
    return succeeded;
}

void scope_run(Runtime *rt, lua_State *L, int count, int results) {
    Scope *scope = scope_ref(rt, L);
    bool succeeded = scope_call(rt, L, scope, count, results);
    scope_unref(rt, scope);
    if (!succeeded) raise_failure(L, false);
}

void scope_to_shown(lua_State *L) {
    for (const Scope *scope; (scope = lua_touserdata(L, -1)) && scope->shown_as != scope;) {
        lua_getiuservalue(L, -1, SCOPE_PARENT);
        lua_replace(L, -2);
    }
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

bool scope_adopt(Runtime *rt, Scope *scope, TaskRef ref) {
    if (!tasks_add_extras(&rt->tasks, ref)) return false;
    Task *task = task_of(rt, ref);
    TaskExtra *extra = task_extra(&rt->tasks, ref);
    Scope *before = task_scope(rt, ref);
    if (task->has_extra) {
        scope_unlink(rt, ref);
        before->idle_refs -= extra->is_idle;
    } else {
        *extra = (TaskExtra){.list = LIST_WORK};
    }
    task->has_extra = true;
    extra->owner = scope;
    scope->refs++;
    scope->idle_refs += extra->is_idle;
    scope_link_last(rt, ref, extra->list);
    scope_unref(rt, before);
    return true;
}
