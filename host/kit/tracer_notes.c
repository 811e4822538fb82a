#include "kit/tracer_notes.h"

#include "bind/promise/async.h"
#include "bind/work/timing.h"
#include "kit/tracer_jobs.h"

#include <string.h>

#define MOST_NAME_BYTES 40  // of a value by which a reply is called
#define SPEED_PARTS 1000000 // a listener gets no floats, which a locale could spoil

static void add_text(Records *records, const char *key, const char *text) {
    records_add(records, (Field){key, FIELD_TEXT, .text = text});
}

static void add_word(Records *records, const char *key, const char *constant) {
    records_add(records, (Field){key, FIELD_CONSTANT, .text = constant});
}

static void add_integer(Records *records, const char *key, int64_t number) {
    records_add(records, (Field){key, FIELD_INTEGER, .number = number});
}

static void add_flag(Records *records, const char *key, bool is_set) {
    records_add(records, (Field){key, FIELD_FLAG, .number = is_set});
}

// An address names an object for as long as that lives.
static void add_address(Records *records, const char *key, const void *address) {
    if (address) add_integer(records, key, (int64_t)(uintptr_t)address);
}

static void begin_record(Runtime *rt, Records *records, const char *kind, const Note *note) {
    static const char *const phases[] = {"timers", "pending", "poll", "poll",
                                         "check",  "close",   "frame"};
    const Schedule *schedule = &note->loop->schedule;
    records_add(records, (Field){"kind", FIELD_KIND, .text = kind});
    records_add(records, (Field){"origin", FIELD_ORIGIN, .number = note->origin});
    add_word(records, "profile", lh_profile_name((lh_profile)schedule->profile.name));
    add_word(records, "phase",
             schedule->phase < PHASE_TIMERS ? "main" : phases[schedule->phase - PHASE_TIMERS]);
    add_integer(records, "time", loop_time(note->loop));
    add_integer(records, "turn", (int64_t)schedule->turn);
    add_integer(records, "loop", loop_depth(rt, note->loop));
}

// A job's id, and until when it waits.
static void add_wait(Runtime *rt, Records *records, const Note *note) {
    add_integer(records, "id", job_id(rt, note));
    if (!note->task) return;
    const Task *task = task_of(rt, note->task);
    const Scope *scope = task_scope(rt, note->task);
    const Clock *clock = &note->loop->schedule.clock;
    Time now = clock_start(clock), due = timer_due(rt, note->task, now);
    add_flag(records, "paused", scope->paused_by != NULL);
    if (due != NEVER) {
        add_integer(records, "due", due - clock->epoch);
    } else if (task->state == TASK_FROZEN) {
        add_integer(records, "left", task->deadline);
    } else if (task->state == TASK_CLOCKED && task->deadline != NEVER) {
        Time left = task->deadline - scope_now(scope->clock->scope, now);
        add_integer(records, "left", left > 0 ? left : 0);
    }
}

// If a function is on top: one of a script is named by its lines, and any other by its address.
static void add_function(lua_State *L, Records *records) {
    if (!lua_isfunction(L, -1)) return;
    lua_Debug function;
    const void *address = lua_topointer(L, -1);
    lua_getinfo(L, ">S", &function);
    const char *file = origin_file(&function);
    int line = function.linedefined > 0 ? function.linedefined : 1; // 0 is a whole chunk
    records_add(records, (Field){"callback", FIELD_PLACE, file, line});
    if (file)
        add_integer(records, "lastLine", function.lastlinedefined);
    else
        add_address(records, "address", address);
}

static bool is_hold(const Runtime *rt, TaskRef ref) {
    return ref && task_of(rt, ref)->kind == TASK_HOLD;
}

// What a job runs, and the promises that it has to do with. A result of I/O has its hold.
static void add_subject(Runtime *rt, lua_State *L, Records *records, const Note *note) {
    add_word(records, "does", job_push_subject(rt, L, note));
    if (note->action != ACTION_CALL) add_address(records, "promise", to_promise(rt, L, -3));
    if (note->action == ACTION_REACT) add_address(records, "source", to_promise(rt, L, -2));
    const Task *task = note->task ? task_of(rt, note->task) : NULL;
    TaskRef hold = task && task->kind == TASK_POLL ? task_find(rt, task->source) : 0;
    if (is_hold(rt, hold)) add_integer(records, "hold", job_id(rt, &(Note){.task = hold}));
    if (is_hold(rt, note->task)) add_text(records, "name", task_kind_name(task));
    if (note->action != ACTION_RESOLVE)
        add_function(L, records);
    else if (lua_type(L, -1) == LUA_TSTRING && lua_rawlen(L, -1) <= MOST_NAME_BYTES)
        add_text(records, "name", lua_tostring(L, -1));
}

// The text of the error value on top: itself, or its field "message". Looking that key up could
// allocate, so the table is walked.
static const char *message_of(lua_State *L) {
    if (lua_istable(L, -1)) {
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
            if (lua_type(L, -2) == LUA_TSTRING && strcmp(lua_tostring(L, -2), "message") == 0)
                break;
    }
    return lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

// The failure is on top of `from`. Its traceback is passed on as the same string, so that string's
// address tells it from others with the same text.
static void add_failure(lua_State *L, Records *records, lua_State *from) {
    add_text(records, "trace", lua_tostring(from, -1));
    add_address(records, "identity", lua_topointer(from, -1));
    lua_pushvalue(from, -2);
    lua_xmove(from, L, 1);
    add_text(records, "message", message_of(L));
}

static void add_scope(Records *records, const Scope *scope) {
    if (!scope || !scope->parent) return;
    add_address(records, "scope", scope);
    add_flag(records, "isGroup", scope->group == scope);
    if (scope->name != scope->parent->name) add_text(records, "name", scope->name);
}

// Adds a record for each thing in the scope that the note is about: a pause, a resume or a speed
// changes the wait of every task, and a stop ends every function but those that clean up.
static void add_affected(Runtime *rt, Records *records, NoteKind kind, const Scope *scope) {
    for (ScopeList list = LIST_TIMERS; list <= LIST_WORK; list++) {
        for (TaskRef ref = scope->lists[list].first; ref; ref = task_after(rt, ref)) {
            const Task *task = task_of(rt, ref);
            Note note = {.loop = scope->loop, .task = ref};
            if (kind == NOTE_STOP && task->kind == TASK_MEMBER) {
                begin_record(rt, records, "stopped", &note);
                add_address(records, "promise",
                            lua_touserdata(task_store(rt, ref), task_slot(ref)));
            } else if (kind == NOTE_SCOPE && !task->running && !task_stands_in(task) &&
                       task_extra(&rt->tasks, ref)->serial) {
                begin_record(rt, records, "move", &note);
                add_wait(rt, records, &note);
            }
        }
    }
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref)) {
        const Scope *inner = anchored_scope(rt, ref);
        if (kind != NOTE_STOP || !inner->is_shield) add_affected(rt, records, kind, inner);
    }
}

// The line at which a suspended function awaits, and for which promise.
static void add_await(Runtime *rt, lua_State *L, Records *records, Promise *promise) {
    lua_State *thread = async_thread(promise);
    lua_Debug call;
    if (thread && origin_find_call(thread, &call))
        records_add(records, (Field){"origin", FIELD_PLACE, origin_file(&call), call.currentline});
    add_address(records, "source", async_push_awaited(rt, L, promise));
}

// L is a thread with LUA_MINSTACK free slots, on which values may be left.
static void add_details(Runtime *rt, lua_State *L, Records *records, const Note *note) {
    static const char *const error_kinds[] = {
        [LH_UNCAUGHT_ERROR] = "uncaught",   [LH_UNHANDLED_REJECTION] = "rejection",
        [LH_CONTAINED_ERROR] = "contained", [LH_STALLED] = "stalled",
        [LH_WATCHDOG] = "watchdog",         [LH_INTERRUPTED] = "interrupted"};
    add_address(records, "promise", note->promise);
    switch (note->kind) {
    case NOTE_SCHEDULED:
    case NOTE_RUNNING: add_subject(rt, L, records, note); // fall through
    case NOTE_DROPPED:
        add_word(records, "queue", is_hold(rt, note->task) ? "hold" : job_queue_name(rt, note));
        add_wait(rt, records, note);
        break;
    case NOTE_CALLED:
        add_scope(records, promise_scope(rt, note->promise)->shown_as);
        add_flag(records, "isMain", note->promise->is_main);
        add_flag(records, "isBody", note->promise->fails_group);
        lua_pushvalue(note->L, note->index);
        lua_xmove(note->L, L, 1);
        add_function(L, records);
        break;
    case NOTE_SUSPENDED: add_await(rt, L, records, note->promise); break;
    case NOTE_FAILED:
        add_flag(records, "isGroup", note->promise && note->promise->role == ROLE_GROUP);
        add_failure(L, records, note->L);
        break;
    case NOTE_REPORTED:
        add_word(records, "errorKind", error_kinds[note->error->kind]);
        add_text(records, "message", note->error->message);
        add_text(records, "trace", note->error->traceback);
        break;
    case NOTE_SCOPE:
    case NOTE_STOP:
        add_word(records, "change", note->change);
        add_integer(records, "speed", (int64_t)(note->scope->speed * SPEED_PARTS + 0.5));
        add_scope(records, note->scope);
        if (note->L) add_failure(L, records, note->L);
        add_affected(rt, records, note->kind, note->scope);
        break;
    default: break; // the task of a finished job has been freed
    }
}

// A microjob whose turn comes in a pause is dropped, and at once scheduled as a parked task. The
// record of that drop becomes one of the parking.
static bool add_parking(Runtime *rt, Records *records, const Note *note) {
    if (!note->task || task_of(rt, note->task)->state != TASK_PARKED || !records->count)
        return false;
    Field *kind = &records->fields[records->count - 1];
    bool is_microjob = strcmp(kind->key, "id") == 0 && kind->number < 0;
    while (kind->type != FIELD_KIND) kind--;
    if (!is_microjob || strcmp(kind->text, "drop") != 0) return false;
    kind->text = "park";
    add_integer(records, "newId", job_id(rt, note));
    add_word(records, "queue", job_queue_name(rt, note));
    return true;
}

void note_record(Runtime *rt, Records *records, const Note *note) {
    static const char *const kinds[] = {
        [NOTE_SCHEDULED] = "schedule", [NOTE_RUNNING] = "run",    [NOTE_FINISHED] = "finish",
        [NOTE_DROPPED] = "drop",       [NOTE_CALLED] = "call",    [NOTE_SUSPENDED] = "suspend",
        [NOTE_UNWINDS] = "unwind",     [NOTE_ENDED] = "leave",    [NOTE_CLEANS] = "clean",
        [NOTE_FAILED] = "fail",        [NOTE_REPORTED] = "error", [NOTE_SCOPE] = "scope",
        [NOTE_STOP] = "stop"};
    if (note->kind == NOTE_SCHEDULED && add_parking(rt, records, note)) return;
    if (!kinds[note->kind]) return;
    lua_State *L = rt->shelf;
    int top = lua_gettop(L);
    records->has_lost |=
        !lua_checkstack(L, LUA_MINSTACK) || (note->L && !lua_checkstack(note->L, 1));
    if (records->has_lost) return;
    begin_record(rt, records, kinds[note->kind], note);
    add_details(rt, L, records, note);
    lua_settop(L, top);
}
