#include "kit/tracer.h"

#include "bind/base/failures.h"
#include "bind/base/traceback.h"
#include "bind/work/work.h"
#include "kit/tracer_jobs.h"
#include "kit/tracer_notes.h"

#define RECENT_ORIGINS 64

// The listener runs on a thread of its own, which no hook reaches: a watchdog or a Ctrl-C must stop
// the script, and not the trace of that. Both are the tracer's user values. The thread's stack
// stays empty, so that a listener which has seen it cannot resume it.
typedef struct Tracer {
    Observer observer;
    Runtime *rt;
    lua_State *thread;
    int refs;
    bool listens, flushing;
    Records records;
    uint64_t jobs_run;
    struct {
        Origin origin;
        const char *queue;
        uint64_t job; // the last of that origin's
    } recent[RECENT_ORIGINS];
} Tracer;

static void take_note(Runtime *rt, const Note *note) {
    Tracer *tracer = (Tracer *)rt->observer;
    if (note->kind == NOTE_RUNNING) {
        size_t slot = note->origin % RECENT_ORIGINS;
        tracer->recent[slot].origin = note->origin;
        tracer->recent[slot].queue = job_queue_name(rt, note);
        tracer->recent[slot].job = ++tracer->jobs_run;
    }
    if (tracer->listens) note_record(rt, &tracer->records, note);
}

// listener, tracer
static int deliver(lua_State *L) {
    Tracer *tracer = lua_touserdata(L, 2);
    for (size_t i = 0; i < tracer->records.count && !tracer->records.has_lost;) {
        lua_pushvalue(L, 1);
        i = records_push(tracer->rt, L, &tracer->records, i);
        lua_call(L, 1, 0);
    }
    if (tracer->records.has_lost) raise_no_memory(L);
    return 0;
}

static void stop_listening(Tracer *tracer) {
    if (tracer->listens) tracer_unref(tracer->rt);
    tracer->listens = false;
    if (!tracer->flushing) records_clear(&tracer->records);
}

static void flush(Runtime *rt, lua_State *L) {
    Tracer *tracer = (Tracer *)rt->observer;
    if (!(tracer->records.count || tracer->records.has_lost) || tracer->flushing ||
        !lua_checkstack(L, LUA_MINSTACK))
        return;
    lua_State *thread = tracer->thread;
    lua_pushcfunction(thread, deliver);
    lua_getiuservalue(rt->shelf, SHELF_TRACER, 2);
    lua_xmove(rt->shelf, thread, 1);
    lua_pushlightuserdata(thread, tracer);
    tracer->flushing = true;
    bool succeeded = call_guarded(rt, thread, 2, 0);
    tracer->flushing = false;
    records_clear(&tracer->records);
    if (succeeded) return;
    stop_listening(tracer);
    lua_xmove(thread, L, 2);
    report_directly(rt, L, LH_UNCAUGHT_ERROR);
}

static int collect_tracer(lua_State *L) {
    Tracer *tracer = lua_touserdata(L, 1);
    stop_listening(tracer);
    records_destroy(&tracer->records);
    return 0;
}

// Making it may run a finalizer that makes one first.
static Tracer *tracer_of(Runtime *rt, lua_State *L) {
    if (lua_isnil(rt->shelf, SHELF_TRACER)) {
        *(Tracer *)lua_newuserdatauv(L, sizeof(Tracer), 2) =
            (Tracer){{take_note, flush}, .rt = rt, .records.memory = &rt->tasks.memory};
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
// It works on a loop that has been freed, so that a trace can still be finished.
static int set_listener(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    lua_settop(L, 1);
    if (!lua_isnil(L, 1)) luaL_checktype(L, 1, LUA_TFUNCTION);
    Tracer *tracer = tracer_of(rt, L);
    observer_flush(rt, L);
    if (lua_isnil(L, 1)) {
        stop_listening(tracer);
        return 0;
    }
    // As the state closes, nothing would be left to free its records.
    if (lua_gc(L, LUA_GCISRUNNING) < 0) return luaL_error(L, "a finalizer cannot start a trace");
    shelf_push(rt, L, SHELF_TRACER);
    lua_State *thread = lua_newthread(L);
    if (tracer->listens || tracer->flushing) return luaL_error(L, "the loop has a trace already");
    lua_sethook(thread, NULL, 0, 0);
    lua_setiuservalue(L, -2, 1);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 2);
    tracer->thread = thread;
    tracer->listens = true;
    tracer_ref(rt, L);
    return 0;
}

// here() -> the line of the script that is calling. The listener has had every note by then.
static int here(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    origin_push(rt, L, origin_find(rt, L));
    return 1;
}

// clock() -> the current loop's time in microseconds, and how deep in scenarios that loop is.
static int read_clock(lua_State *L) {
    Runtime *rt = lua_touserdata(L, lua_upvalueindex(1));
    lua_pushinteger(L, loop_time(current_loop(rt)));
    lua_pushinteger(L, loop_depth(rt, current_loop(rt)));
    return 2;
}

// running() -> the queue and the origin of the current loop's job; nothing in its main function;
// false once it has ended and is being cleared away.
static int running(lua_State *L) {
    Runtime *rt = runtime_of(L);
    if (current_loop(rt)->root.cancelled || current_loop(rt)->is_shutting_down) {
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
    lua_pushstring(L, job_queue_name(rt, &progress->note));
    origin_push(rt, L, progress->note.origin);
    return 2;
}

void tracer_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {{"listen", set_listener},
                                         {"here", here},
                                         {"clock", read_clock},
                                         {"running", running},
                                         {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}
