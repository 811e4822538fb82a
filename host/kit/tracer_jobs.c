#include "kit/tracer_jobs.h"

#include "bind/promise/promise.h"
#include "bind/work/listener.h"

int loop_depth(const Runtime *rt, const Loop *loop) {
    int depth = 0;
    for (; loop && loop != &rt->base; loop = loop->next) depth++;
    return depth;
}

// Tasks count up, and microjobs down.
int64_t job_id(const Runtime *rt, const Note *note) {
    if (!note->task) {
        uint64_t place = note->number * RING_KINDS + note->queue;
        return -(int64_t)(place << 8 | (uint64_t)loop_depth(rt, note->loop)) - 1;
    }
    if (task_of(rt, note->task)->has_extra) return task_extra(&rt->tasks, note->task)->serial;
    return (int64_t)UINT32_MAX + note->task; // it is older than the tracer
}

const char *job_queue_name(const Runtime *rt, const Note *note) {
    if (note->action >= ACTION_NOTICE && note->action <= ACTION_HANDLED) return "rejection";
    if (note->action == ACTION_AGENDA) return "agenda";
    const Task *task = note->task ? task_of(rt, note->task) : NULL;
    if (task && task->kind != TASK_MICROJOB) return task_kind_name(task);
    return (task ? (RingKind)task->level : note->queue) == QUEUE_TICKS ? "tick" : "microtask";
}

// Pushes the job's first two values; nil stands for one that it lacks.
static void push_values(Runtime *rt, lua_State *L, const Note *note) {
    int top = lua_gettop(L), first = note->task ? 0 : lua_gettop(note->L) - note->count + 1;
    bool is_packed = note->task ? task_of(rt, note->task)->packed : note->packed;
    if (note->task && is_packed) task_push_value(rt, L, note->task); // unpacking could raise
    if (note->task && !is_packed) task_push(rt, L, note->task);
    for (int i = 0; !note->task && i < note->count && i < 2; i++) {
        lua_pushvalue(note->L, first + i);
        lua_xmove(note->L, L, 1);
    }
    if (is_packed) {
        lua_getiuservalue(L, top + 1, 1);
        lua_getiuservalue(L, top + 1, 2);
        lua_remove(L, top + 1);
    }
    lua_settop(L, top + 2);
}

// A waiter and its source are on top. Pushes the handler if one will run.
static const char *describe_reaction(lua_State *L) {
    const Promise *waiter = lua_touserdata(L, -2), *source = lua_touserdata(L, -1);
    Role role = waiter->role;
    bool is_fulfilled = source->state == FULFILLED;
    if (waiter->state != PENDING) return "spent";
    if (role == ROLE_ELEMENT) return "combine";
    if (role == ROLE_NATIVE) return "native";
    if (role == ROLE_FORWARD) return "follow";
    if (role == ROLE_CLEANUP) return "cleanup";
    if (role != ROLE_FINALLY && role != ROLE_THEN_CATCH &&
        role != (is_fulfilled ? ROLE_THEN : ROLE_CATCH))
        return "pass";
    lua_getiuservalue(L, -2, role == ROLE_THEN_CATCH && !is_fulfilled ? SLOT_SECOND : SLOT_ROLE);
    return role == ROLE_FINALLY ? "finally" : "handler";
}

// The job's first two values are on top. Pushes its function if it has one.
static const char *describe(lua_State *L, Action action) {
    switch (action) {
    case ACTION_CALL: lua_pushvalue(L, -2); return "call";
    case ACTION_REACT: return describe_reaction(L);
    case ACTION_RESUME:
        return ((const Promise *)lua_touserdata(L, -2))->is_main ? "main" : "resume";
    case ACTION_ADOPT: return "adopt";
    case ACTION_RESOLVE: return "settle";
    case ACTION_EXPIRE: return "expire";
    case ACTION_NOTICE:
    case ACTION_JUDGE:
    case ACTION_REPORTED: return "check";
    case ACTION_HANDLED: return "handled";
    case ACTION_DISPATCH: return "dispatch";
    case ACTION_LISTEN: lua_getiuservalue(L, -2, LISTENER_FUNCTION); return "listen";
    case ACTION_NOTIFY: return "notify";
    case ACTION_AGENDA: return "agenda";
    case ACTION_CONCLUDE: return "review";
    case ACTION_NATIVE: return "native";
    default: return "own";
    }
}

// A C closure that holds a function, as the result of `async` does, stands for that function.
static void unwrap(lua_State *L) {
    for (int i = 1; lua_iscfunction(L, -1) && lua_getupvalue(L, -1, i); i++) {
        if (lua_isfunction(L, -1)) {
            lua_remove(L, -2);
            return;
        }
        lua_pop(L, 1);
    }
}

const char *job_push_subject(Runtime *rt, lua_State *L, const Note *note) {
    int top = lua_gettop(L);
    push_values(rt, L, note);
    bool is_reply =
        note->action == ACTION_RESOLVE && note->task && task_of(rt, note->task)->kind == TASK_POLL;
    if (is_reply) lua_pushvalue(L, -1);
    const char *kind = is_reply ? "reply" : describe(L, (Action)note->action);
    lua_settop(L, top + 3);
    unwrap(L);
    return kind;
}
