#include "kit/tracer.h"

#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/work/work.h"

#define RECENT_ORIGINS 64

// A note, with all that a listener is told of it: its task and its loop may be gone by then.
typedef struct Record {
    int64_t id; // the same in all the notes of one job
    Time time, due;
    uint64_t turn;
    const char *queue;
    Origin origin;
    uint8_t kind, phase;
} Record;

typedef struct Tracer {
    Observer observer;
    Runtime *rt;
    int refs;
    bool listens, flushing, has_lost;
    Record *records;
    size_t count, capacity;
    uint64_t jobs_run;
    struct {
        Origin origin;
        const char *queue;
        uint64_t job; // the last of that origin's
    } recent[RECENT_ORIGINS];
} Tracer;

static const char *queue_name(const Runtime *rt, const Note *note) {
    if (note->action >= ACTION_NOTICE && note->action <= ACTION_HANDLED) return "rejection";
    if (note->task) return task_kind_name(task_of(rt, note->task));
    return note->queue == QUEUE_TICKS ? "tick" : "microtask";
}

static const char *phase_name(Phase phase) {
    static const char *const names[] = {"timers", "pending", "poll", "poll",
                                        "check",  "close",   "frame"};
    return phase < PHASE_TIMERS ? "main" : names[phase - PHASE_TIMERS];
}

// Tasks count up, and jobs down.
static int64_t identify(const Tracer *tracer, const Note *note) {
    if (!note->task) {
        uint64_t depth = 0;
        for (const Loop *loop = note->loop; loop != &tracer->rt->base && loop; loop = loop->next)
            depth++;
        return -(int64_t)((note->number * RING_KINDS + note->queue) << 8 | depth) - 1;
    }
    if (!task_of(tracer->rt, note->task)->has_extra) return 0; // older than the tracer
    return task_extra(&tracer->rt->tasks, note->task)->serial;
}

static bool make_room(Tracer *tracer) {
    if (tracer->count < tracer->capacity) return true;
    size_t capacity = 2 * tracer->capacity + 16;
    Record *records = memory_resize(&tracer->rt->tasks.memory, tracer->records,
                                    tracer->capacity * sizeof *records, capacity * sizeof *records);
    if (!records) return false;
    tracer->records = records;
    tracer->capacity = capacity;
    return true;
}

static void take_note(Runtime *rt, const Note *note) {
    Tracer *tracer = (Tracer *)rt->observer;
    if (note->kind == NOTE_RUNNING) {
        size_t slot = note->origin % RECENT_ORIGINS;
        tracer->recent[slot].origin = note->origin;
        tracer->recent[slot].queue = queue_name(rt, note);
        tracer->recent[slot].job = ++tracer->jobs_run;
    }
    if (!tracer->listens) return;
    if (!make_room(tracer)) {
        tracer->has_lost = true;
        return;
    }
    const Schedule *schedule = &note->loop->schedule;
    const Clock *clock = &schedule->clock;
    Record *record = &tracer->records[tracer->count++];
    *record = (Record){.time = clock_start(clock) - clock->epoch,
                       .due = -1,
                       .turn = schedule->turn,
                       .origin = note->origin,
                       .kind = note->kind,
                       .phase = schedule->phase};
    if (note->kind == NOTE_FINISHED) return; // its task has been freed
    record->id = identify(tracer, note);
    record->queue = queue_name(rt, note);
    const Task *task = note->task ? task_of(rt, note->task) : NULL;
    if (task && task->state == TASK_ARMED && task->deadline != NEVER)
        record->due = task->deadline - clock->epoch;
}

// tracer
static int deliver(lua_State *L) {
    static const char *const kinds[] = {"schedule", "run", "finish", "drop"};
    Tracer *tracer = lua_touserdata(L, 1);
    if (tracer->has_lost) raise_no_memory(L);
    for (size_t i = 0; i < tracer->count; i++) {
        Record record = tracer->records[i];
        lua_getiuservalue(L, 1, 1);
        lua_pushstring(L, kinds[record.kind]);
        lua_pushnumber(L, (double)record.time / MILLISECOND);
        lua_pushinteger(L, record.id);
        lua_pushstring(L, record.queue);
        origin_push(tracer->rt, L, record.origin);
        lua_pushinteger(L, (lua_Integer)record.turn);
        lua_pushstring(L, phase_name(record.phase));
        if (record.due >= 0) lua_pushnumber(L, (double)record.due / MILLISECOND);
        lua_call(L, record.due < 0 ? 7 : 8, 0);
    }
    return 0;
}

static void stop_listening(Tracer *tracer) {
    if (tracer->listens) tracer_unref(tracer->rt);
    tracer->listens = tracer->has_lost = false;
    tracer->count = 0;
}

static void flush(Runtime *rt, lua_State *L) {
    Tracer *tracer = (Tracer *)rt->observer;
    if (!(tracer->count || tracer->has_lost) || tracer->flushing || rt->watchdog.abort ||
        !lua_checkstack(L, LUA_MINSTACK))
        return;
    lua_pushcfunction(L, deliver);
    shelf_push(rt, L, SHELF_TRACER);
    tracer->flushing = true;
    bool succeeded = call_guarded(rt, L, 1, 0);
    tracer->flushing = false;
    tracer->count = 0;
    if (succeeded) return;
    stop_listening(tracer);
    report_directly(rt, L, LH_UNCAUGHT_ERROR);
}

static int collect_tracer(lua_State *L) {
    Tracer *tracer = lua_touserdata(L, 1);
    stop_listening(tracer);
    memory_free(&tracer->rt->tasks.memory, tracer->records, tracer->capacity * sizeof(Record));
    tracer->records = NULL;
    tracer->capacity = 0;
    return 0;
}

// Making it may run a finalizer that makes one first.
static Tracer *tracer_of(Runtime *rt, lua_State *L) {
    if (lua_isnil(rt->shelf, SHELF_TRACER)) {
        *(Tracer *)lua_newuserdatauv(L, sizeof(Tracer), 1) = (Tracer){{take_note, flush}, .rt = rt};
        lua_createtable(L, 0, 1);
        lua_pushcfunction(L, collect_tracer);
        lua_setfield(L, -2, "__gc");
        lua_setmetatable(L, -2);
        if (lua_isnil(rt->shelf, SHELF_TRACER))
            shelf_set(rt, L, SHELF_TRACER);
        else
            lua_pop(L, 1);
    }
    return lua_touserdata(rt->shelf, SHELF_TRACER);
}

void tracer_ref(Runtime *rt, lua_State *L) {
    Tracer *tracer = tracer_of(rt, L);
    tracer->refs++;
    rt->observer = &tracer->observer;
    call_attention(rt);
}

void tracer_unref(Runtime *rt) {
    if (--((Tracer *)rt->observer)->refs == 0) rt->observer = NULL;
    call_attention(rt);
}

void tracer_push_recent(Runtime *rt, lua_State *L, uint64_t jobs) {
    const Tracer *tracer = tracer_of(rt, L);
    lua_pushliteral(L, "");
    for (int i = 0; i < RECENT_ORIGINS; i++) {
        if (!tracer->recent[i].origin || tracer->jobs_run - tracer->recent[i].job >= jobs) continue;
        origin_push(rt, L, tracer->recent[i].origin);
        lua_pushfstring(L, "\n\t%s (%s)", lua_tostring(L, -1), tracer->recent[i].queue);
        lua_remove(L, -2);
        lua_concat(L, 2);
    }
}

// listen(fn or nil): fn gets each note, late but in order. An error in it ends the listening.
static int set_listener(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_settop(L, 1);
    if (!lua_isnil(L, 1)) luaL_checktype(L, 1, LUA_TFUNCTION);
    Tracer *tracer = tracer_of(rt, L);
    observer_flush(rt, L);
    stop_listening(tracer);
    shelf_push(rt, L, SHELF_TRACER);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    tracer->listens = !lua_isnil(L, 1);
    if (tracer->listens) tracer_ref(rt, L);
    return 0;
}

// here() -> the line of the script that is calling. The listener has had every note by then.
static int here(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    origin_push(rt, L, origin_find(rt, L));
    return 1;
}

// running() -> the queue and the origin of the current loop's job; nothing in its main function;
// false once it has ended and is being cleared away.
static int running(lua_State *L) {
    Runtime *rt = runtime_of(L);
    if (current_loop(rt)->root.cancelled) {
        lua_pushboolean(L, false);
        return 1;
    }
    const Activation *activation = rt->activation;
    while (activation && (activation->thread || !activation->progress))
        activation = activation->parent;
    if (!activation || !activation->progress->is_noted ||
        activation->progress->loop != current_loop(rt))
        return 0;
    const Progress *progress = activation->progress;
    if (progress->note.task != progress->task) return 0; // it is being cleared away
    lua_pushstring(L, queue_name(rt, &progress->note));
    origin_push(rt, L, progress->note.origin);
    return 2;
}

void tracer_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {
        {"listen", set_listener}, {"here", here}, {"running", running}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
