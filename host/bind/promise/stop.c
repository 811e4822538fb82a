// Begins a stop, and ends its parts one by one: see stop.h.
#include "bind/promise/stop.h"

#include "bind/base/traceback.h"
#include "bind/promise/async.h"
#include "bind/promise/holds.h"
#include "bind/promise/stop_order.h"
#include "bind/promise/stop_outcome.h"
#include "bind/promise/stop_queue.h"
#include "bind/promise/withdraw.h"
#include "bind/work/agenda.h"
#include "bind/work/callbacks.h"
#include "bind/work/listener.h"
#include "bind/work/pause.h"
#include "bind/work/uncaught.h"

// ---- Ending one part ----

// Lets go of a member, and so of whatever was waiting for it. Cannot raise.
static void release_member(Runtime *rt, lua_State *L, int index, Promise *promise) {
    TaskRef member = promise->member;
    promise->member = 0;
    stop_release(rt, member);
    stop_unblock(rt, L, promise);
    if (promise->role == ROLE_ASYNC) started_uncount(rt, L, index);
}

// Has a stopped function unwind as far as it may, and says whether it has ended.
static bool advance_function(Runtime *rt, lua_State *L, int index, Promise *function) {
    const FunctionState *state = function_state(function);
    bool waits = state->wait == WAIT_FOR_CLEANUP ||
                 (state->wait == WAIT_FOR_STARTED && state->unended > 1 && !rt->scope->is_expired);
    if (state->thread && !waits && !async_is_running(rt, function))
        async_unwind(rt, L, index, function);
    return !state->thread;
}

// Says whether the scope of a stopped group has ended. Its failures are the outer stop's now.
static bool advance_group(Runtime *rt, lua_State *L, int index) {
    lua_getiuservalue(L, index, SLOT_SECOND);
    const Scope *scope = lua_touserdata(L, -1);
    stop_pass_failures_on(rt, L, lua_gettop(L));
    return !scope->is_ending;
}

// The turn of a promise in a stop. It is cancelled, unless it still has something to wait for: it
// is then queued again when that has ended.
static void advance_member(Runtime *rt, lua_State *L, TaskRef ref) {
    int index = lua_gettop(L) + 1;
    task_push_value(rt, L, ref);
    Promise *promise = lua_touserdata(L, index);
    if (!promise) { // what is left of a hold with no promise
        stop_release(rt, ref);
        return;
    }
    bool is_group = promise->role == ROLE_GROUP && promise->state == PENDING;
    if ((is_group && !advance_group(rt, L, index)) || promise->member != ref ||
        task_of(rt, ref)->blockers)
        return;
    if (promise->role == ROLE_ASYNC && !advance_function(rt, L, index, promise)) return;
    // The scripts that have just run may have ended it, or queued it again.
    if (promise->member != ref || task_of(rt, ref)->is_due) return;
    release_member(rt, L, index, promise);
    promise_withdraw(rt, L, index, promise);
}

// Whether the task was queued for a hold that lingers, and which needs it to end.
static bool serves_lingering_hold(Runtime *rt, TaskRef ref) {
    if (task_of(rt, ref)->action != ACTION_NATIVE || task_of(rt, ref)->kind == TASK_MICROJOB)
        return false;
    const Native *hold = native_find_owner(rt, lua_touserdata(task_store(rt, ref), task_slot(ref)));
    return hold && hold->lingers && !current_loop(rt)->root.cancelled;
}

// Drops the tasks of a cancelled scope. Reporting the failure that one of them carried may clear
// any other, so the list is read anew each time.
static void drop_work(Runtime *rt, lua_State *L, Scope *scope) {
    int first = lua_gettop(L) + 1;
    for (TaskRef ref; (ref = scope->lists[LIST_WORK].last); lua_settop(L, first - 1)) {
        Action action = task_of(rt, ref)->action;
        if (serves_lingering_hold(rt, ref) && scope_adopt(rt, &scope->loop->root, ref)) {
            task_unpark(rt, ref);
            continue;
        }
        bool is_reaction = action == ACTION_REACT || action == ACTION_RESUME;
        if (is_reaction) task_push(rt, L, ref);
        task_drop(rt, ref);
        if (is_reaction) microjob_abandon(rt, L, action, first, scope);
    }
}

// The turn of a scope that is ending. It comes once as the stop begins, and again whenever the
// scope waits for nothing else.
static void advance_scope(Runtime *rt, lua_State *L, Scope *scope) {
    if (!scope->is_swept) {
        scope->is_swept = true;
        drop_work(rt, L, scope);
        bool may_wait = rt->has_deferred && !scope->loop->root.cancelled;
        if (may_wait && scope_holds_work_up(scope)) scope_let_run(rt, L, scope);
    }
    if (!scope->is_ending || scope->unended > 1 || task_of(rt, scope->anchor)->is_due) return;
    for (TaskRef hold; (hold = scope->lists[LIST_KEPT].first);) {
        hold_claim(rt, hold);
        stop_queue_add(rt, hold);
    }
    if (scope->unended > 1) return;
    scope->is_ending = false;
    scope_remove_unended(rt, scope);
    scope_unref(rt, scope);
    TaskRef timer = task_find(rt, scope->grace_timer);
    if (timer) task_drop(rt, timer);
    call_attention(rt); // a shutdown drives the loop until this happens
    stop_is_over(rt, L, scope);
}

// runtime. Takes the first task off the queue, in whose scope this runs.
static int advance_first(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    TaskRef ref = rt->stop_queue;
    Task *task = task_of(rt, ref);
    rt->stop_queue = task->next;
    task->is_due = false;
    if (task->kind == TASK_SCOPE) {
        advance_scope(rt, L, rt->scope);
    } else if (task->kind == TASK_MEMBER) {
        advance_member(rt, L, ref);
    } else {
        const Native *native = hold_native(rt, ref);
        bool is_cut = rt->scope->is_expired && native->lingers;
        const char *what = is_cut ? lua_pushstring(L, native->what) : NULL;
        if (task->kind == TASK_HOLD) hold_ask_to_end(rt, L, ref, rt->scope->is_expired);
        if (what) stop_note_cut(rt, L);
    }
    return 0;
}

// Works through the queue down to `until`. What lies below that belongs to a stop further down the
// C stack, whose clean-up has begun this one.
static void go_on_until(Runtime *rt, lua_State *L, TaskRef until) {
    Activation activation = {.from = L, .cleaning = true};
    activation_enter(rt, &activation);
    rt->stop_drains += !until;
    for (TaskRef ref; (ref = rt->stop_queue) && ref != until && !rt->closed;) {
        Scope *scope =
            task_of(rt, ref)->kind == TASK_SCOPE ? anchored_scope(rt, ref) : task_scope(rt, ref);
        scope_ref_idly(scope);
        lua_pushcfunction(L, advance_first);
        lua_pushlightuserdata(L, rt);
        bool succeeded = scope_call(rt, L, scope, 1, 0);
        // There was no memory or stack even for the call.
        bool is_stuck = !succeeded && rt->stop_queue == ref;
        if (is_stuck) agenda_wake(rt, scope->loop);
        scope_unref_idle(rt, scope);
        if (!succeeded) report_uncaught_now(rt, L);
        if (is_stuck) break;
    }
    activation_leave(rt, &activation);
}

void stops_go_on(Runtime *rt, lua_State *L) { go_on_until(rt, L, 0); }

void stop_go_on_with(Runtime *rt, lua_State *L, TaskRef ref) {
    TaskRef until = rt->stop_queue;
    stop_queue_add(rt, ref);
    go_on_until(rt, L, until);
}

// ---- Beginning ----

// Tasks in the order in which they will join the queue, linked as they are there.
typedef struct Chain {
    TaskRef first, last;
} Chain;

// What a stop has reached. Operations end first. Then come the functions, with the groups and
// scopes among them, the newest first. The `finally` handlers are last, the oldest first.
typedef struct Reached {
    Chain operations, functions, handlers;
    bool cuts;       // it reaches deferred clean-up too
    bool has_queued; // some task was in the queue already
} Reached;

// Adds a task at the front of its chain, or for a handler at the end, unless it is queued already.
static void add_to_chain(Runtime *rt, Reached *reached, Chain *chain, TaskRef ref) {
    Task *task = task_of(rt, ref);
    reached->has_queued |= task->is_due;
    if (task->is_due) return;
    task->is_due = true;
    if (chain == &reached->handlers && chain->last) {
        task_of(rt, chain->last)->next = ref;
        task->next = 0;
        chain->last = ref;
        return;
    }
    task->next = chain->first;
    chain->first = ref;
    if (!chain->last) chain->last = ref;
}

// Claims the member on top, and pops it.
static void claim_member(Runtime *rt, lua_State *L, TaskRef ref) {
    Promise *promise = lua_touserdata(L, -1);
    stop_claim(rt, ref);
    if (promise->role == ROLE_ASYNC) started_count(L, lua_gettop(L));
    promise->is_stopped = true;
    lua_pop(L, 1);
}

static Chain *chain_for(Runtime *rt, Reached *reached, TaskRef ref) {
    const Promise *promise = lua_touserdata(task_store(rt, ref), task_slot(ref));
    Role role = promise && promise->state == PENDING ? promise->role : ROLE_NONE;
    if (role == ROLE_ASYNC || role == ROLE_GROUP) return &reached->functions;
    return role == ROLE_FINALLY || role == ROLE_CLEANUP ? &reached->handlers : &reached->operations;
}

// Marks a scope and those inside it, and claims what must be told. It runs no script and allocates
// nothing, so no script ever sees a stop that has begun only in part.
static void reach(Runtime *rt, lua_State *L, Scope *scope, Reached *reached) {
    if (!scope->is_ending) {
        if (!scope->is_shield) scope_add_unended(scope); // a shield has counted itself already
        scope->refs++;
    }
    scope->cancelled = scope->is_ending = true;
    scope->is_shield = scope->is_swept = false;
    scope->is_expired |= reached->cuts;
    add_to_chain(rt, reached, &reached->functions, scope->anchor);
    scope_push(rt, L, scope);
    listeners_cancel(L, lua_gettop(L));
    lua_pop(L, 1);
    for (TaskRef ref = scope->lists[LIST_TIMERS].last, older; ref; ref = older) {
        older = task_extra(&rt->tasks, ref)->prev;
        if (task_of(rt, ref)->action != ACTION_ALARM) task_drop(rt, ref);
    }
    for (TaskRef ref = scope->lists[LIST_WORK].first, next; ref; ref = next) {
        next = task_after(rt, ref);
        TaskKind kind = task_of(rt, ref)->kind;
        if (kind == TASK_MEMBER) {
            task_push_value(rt, L, ref);
            claim_member(rt, L, ref);
        } else if (kind == TASK_HOLD && hold_has_promise(rt, ref)) {
            hold_claim(rt, ref);
        } else if (kind == TASK_HOLD) {
            scope_unlink(rt, ref);
            scope_link_last(rt, ref, LIST_KEPT);
        }
    }
    // Those of an earlier stop are among these, since what this one reaches may wait for them.
    for (TaskRef ref = scope->lists[LIST_STOPPED].first; ref; ref = task_after(rt, ref))
        add_to_chain(rt, reached, chain_for(rt, reached, ref), ref);
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        Scope *child = anchored_scope(rt, ref);
        if (reached->cuts || !child->is_shield) reach(rt, L, child, reached);
    }
}

static void queue_chain(Runtime *rt, Chain chain) {
    if (!chain.first) return;
    task_of(rt, chain.last)->next = rt->stop_queue;
    rt->stop_queue = chain.first;
}

// Reaches the scope, queues its parts in their order, finds which wait for which, and ends those
// that need not wait. With `cuts`, it reaches deferred clean-up too.
static void begin(Runtime *rt, lua_State *L, Scope *scope, bool cuts) {
    Reached reached = {.cuts = cuts};
    TaskRef until = rt->stop_queue;
    rt->has_cancelled = true;
    rt->waiters_spent++;
    scope_ref_idly(scope);
    reach(rt, rt->shelf, scope, &reached);
    queue_chain(rt, reached.handlers);
    reached.functions.last = stop_sort_newest_first(rt, &reached.functions.first);
    queue_chain(rt, reached.functions);
    queue_chain(rt, reached.operations);

    StopPlan plan = {rt, scope, reached.has_queued ? 0 : until};
    lua_pushcfunction(L, stop_plan);
    lua_pushlightuserdata(L, &plan);
    if (!call_guarded(rt, L, 1, 0)) report_uncaught_now(rt, L);
    // A loop that is closed must leave nothing in the queue.
    go_on_until(rt, L, scope->parent ? until : 0);
    scope_unref_idle(rt, scope);
    scopes_cool(rt);
}

void stop_begin(Runtime *rt, lua_State *L, Scope *scope, Note note) {
    if (scope->cancelled && scope->parent) return;
    note.kind = NOTE_STOP;
    note.scope = scope;
    if (UNLIKELY(rt->observer)) observer_tell(rt, note);
    begin(rt, L, scope, !scope->parent);
}

void scope_cancel_at(Runtime *rt, lua_State *L, int index) {
    activation_check(rt, L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    Origin origin = origin_here(rt, L);
    lua_pushvalue(L, index);
    Scope *scope = scope_ref(rt, L);
    stop_begin(rt, L, scope, (Note){.origin = origin, .change = "cancel"});
    scope_unref(rt, scope);
}

void stop_admit(Runtime *rt, lua_State *L, int index, Promise *function) {
    lua_pushvalue(L, index);
    function->member = task_new_quietly(rt, L, rt->scope, TASK_MEMBER, ACTION_NONE);
    if (!function->member) raise_no_memory(L);
    lua_pushvalue(L, index);
    claim_member(rt, L, function->member);
}

// ---- The grace time ----

int stop_expire(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 1);
    Scope *scope = lua_touserdata(L, 2);
    lua_newtable(L);
    if (!scope->is_ending) return 0;
    scope_push(rt, L, scope);
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, SCOPE_CUT);
    begin(rt, L, scope, true);
    return 0;
}

void stop_set_grace(Runtime *rt, lua_State *L, int index, int64_t ms) {
    Origin origin = origin_here(rt, L);
    Scope *scope = lua_touserdata(L, index);
    if (!scope->is_ending) return;
    lua_pushcfunction(L, stop_expire);
    lua_pushlightuserdata(L, rt);
    lua_pushvalue(L, index);
    TaskRef timer = task_new(rt, L, &scope->loop->root, TASK_TIMEOUT, ACTION_CALL, 3, origin);
    if (!timer) return;
    lh_id id = task_identify(rt, timer);
    task_schedule(rt, timer, ms);
    // Of two grace times, the one that ends first counts.
    TaskRef other = task_find(rt, scope->grace_timer);
    bool is_first =
        scope->is_ending && (!other || task_of(rt, timer)->deadline < task_of(rt, other)->deadline);
    if (is_first) scope->grace_timer = id;
    if (other || !is_first) task_drop(rt, is_first ? other : timer);
}
