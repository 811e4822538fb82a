#include "kit/tracer_records.h"

#include "bind/work/timing.h"
#include "kit/tracer_jobs.h"

#include <string.h>

#define MOST_NAME_BYTES 40  // of a value by which a reply is called
#define SPEED_PARTS 1000000 // a listener gets no floats, which a locale could spoil

// Its three texts are its own copies; the other strings are constants. Any may be NULL.
typedef struct Record {
    const char *kind, *profile, *queue, *does, *change, *error_kind;
    char *file, *message, *traceback; // `file` has the function, and `message` may be a name
    const void *address;              // of a function that no script has
    const void *awaiter;              // the promise of an async function
    int64_t id, new_id, speed;
    Time time, due, left; // the last two may be NEVER
    uint64_t turn;
    Origin origin;
    int line, last_line, depth;
    Phase phase;
    bool paused, is_group;
} Record;

static char *copy_text(Runtime *rt, Records *records, const char *text) {
    if (!text) return NULL;
    size_t size = strlen(text) + 1;
    char *copy = memory_new(&rt->tasks.memory, size);
    records->has_lost |= !copy;
    return copy ? memcpy(copy, text, size) : NULL;
}

static void free_text(Runtime *rt, char *text) {
    if (text) memory_free(&rt->tasks.memory, text, strlen(text) + 1);
}

// NULL if memory ran out.
static Record *add(Runtime *rt, Records *records, const char *kind, const Note *note) {
    if (records->count == records->capacity) {
        size_t capacity = 2 * records->capacity + 16;
        Record *list = memory_resize(&rt->tasks.memory, records->list,
                                     records->capacity * sizeof *list, capacity * sizeof *list);
        records->has_lost |= !list;
        if (!list) return NULL;
        records->list = list;
        records->capacity = capacity;
    }
    const Schedule *schedule = &note->loop->schedule;
    Record *record = &records->list[records->count++];
    *record = (Record){.kind = kind,
                       .profile = lh_profile_name((lh_profile)schedule->profile.name),
                       .time = clock_start(&schedule->clock) - schedule->clock.epoch,
                       .due = NEVER,
                       .left = NEVER,
                       .turn = schedule->turn,
                       .origin = note->origin,
                       .depth = loop_depth(rt, note->loop),
                       .phase = schedule->phase};
    return record;
}

static void add_wait(Runtime *rt, Record *record, const Note *note) {
    record->id = job_id(rt, note);
    if (!note->task) return;
    const Task *task = task_of(rt, note->task);
    const Scope *scope = task_scope(rt, note->task);
    Time epoch = note->loop->schedule.clock.epoch, now = record->time + epoch;
    Time due = timer_due(rt, note->task, now);
    record->paused = scope->paused_by != NULL;
    if (due != NEVER) {
        record->due = due - epoch;
    } else if (task->state == TASK_FROZEN) {
        record->left = task->deadline;
    } else if (task->state == TASK_CLOCKED && task->deadline != NEVER) {
        Time left = task->deadline - scope_now(scope->clock->scope, now);
        record->left = left > 0 ? left : 0;
    }
}

static void add_subject(Runtime *rt, lua_State *L, Records *records, Record *record,
                        const Note *note) {
    int top = lua_gettop(L);
    if (!lua_checkstack(L, LUA_MINSTACK) || (note->L && !lua_checkstack(note->L, 1))) {
        records->has_lost = true;
        return;
    }
    record->does = job_push_subject(rt, L, note);
    if (note->action == ACTION_RESUME) record->awaiter = lua_touserdata(L, -1);
    if (note->action == ACTION_RESOLVE) {
        if (lua_type(L, -1) == LUA_TSTRING && lua_rawlen(L, -1) <= MOST_NAME_BYTES)
            record->message = copy_text(rt, records, lua_tostring(L, -1));
    } else if (lua_isfunction(L, -1)) {
        lua_Debug function;
        const void *address = lua_topointer(L, -1);
        lua_getinfo(L, ">S", &function);
        record->file = copy_text(rt, records, origin_file(&function));
        record->address = record->file ? NULL : address;
        record->line = function.linedefined > 0 ? function.linedefined : 1; // 0 is a whole chunk
        record->last_line = function.lastlinedefined;
    }
    lua_settop(L, top);
}

// A pause, a resume or a speed changes the wait of every task in the scope.
static void add_moves(Runtime *rt, Records *records, const Scope *scope) {
    for (ScopeList list = LIST_TIMERS; list <= LIST_WORK; list++) {
        for (TaskRef ref = scope->lists[list].first; ref; ref = task_after(rt, ref)) {
            const Task *task = task_of(rt, ref);
            if (task->running || task_stands_in(task) || !task_extra(&rt->tasks, ref)->serial)
                continue;
            Note note = {.loop = scope->loop, .task = ref};
            Record *record = add(rt, records, "move", &note);
            if (record) add_wait(rt, record, &note);
        }
    }
    for (TaskRef ref = scope->lists[LIST_CHILDREN].first; ref; ref = task_after(rt, ref))
        add_moves(rt, records, anchored_scope(rt, ref));
}

// The loop itself cancels a scope at the end of a scenario, a group or a deferred clean-up.
static bool is_tidying(const Scope *scope) {
    return !scope->parent || scope->has_ended || scope->shown_as != scope;
}

static void add_scope(Runtime *rt, Records *records, Record *record, const Note *note) {
    const Scope *scope = note->scope;
    record->change = note->change;
    record->is_group = scope->group == scope;
    record->speed = (int64_t)(scope->speed * SPEED_PARTS + 0.5);
    if (scope->name != scope->parent->name) record->message = copy_text(rt, records, scope->name);
    if (strcmp(note->change, "cancel") != 0) add_moves(rt, records, scope);
}

// A microjob whose turn comes in a pause is dropped, and at once scheduled as a parked task.
static bool add_parking(Runtime *rt, Records *records, const Note *note) {
    if (!note->task || task_of(rt, note->task)->state != TASK_PARKED || !records->count)
        return false;
    Record *dropped = &records->list[records->count - 1];
    if (dropped->id >= 0 || strcmp(dropped->kind, "drop") != 0) return false;
    dropped->kind = "park";
    dropped->new_id = job_id(rt, note);
    dropped->queue = job_queue_name(rt, note);
    return true;
}

void records_add(Runtime *rt, lua_State *scratch, Records *records, const Note *note) {
    static const char *const kinds[] = {
        [NOTE_SCHEDULED] = "schedule", [NOTE_RUNNING] = "run", [NOTE_FINISHED] = "finish",
        [NOTE_DROPPED] = "drop",       [NOTE_FAILED] = "fail", [NOTE_REPORTED] = "error",
        [NOTE_SCOPE] = "scope",        [NOTE_AWAITS] = "await"};
    static const char *const error_kinds[] = {
        [LH_UNCAUGHT_ERROR] = "uncaught",   [LH_UNHANDLED_REJECTION] = "rejection",
        [LH_CONTAINED_ERROR] = "contained", [LH_STALLED] = "stalled",
        [LH_WATCHDOG] = "watchdog",         [LH_INTERRUPTED] = "interrupted"};
    if (note->kind == NOTE_SCHEDULED && add_parking(rt, records, note)) return;
    if (note->kind == NOTE_SCOPE && is_tidying(note->scope)) return;
    if (note->kind == NOTE_STOP || !kinds[note->kind]) return;
    Record *record = add(rt, records, kinds[note->kind], note);
    if (!record) return;
    switch (note->kind) {
    case NOTE_SCHEDULED:
    case NOTE_RUNNING: add_subject(rt, scratch, records, record, note); // fall through
    case NOTE_DROPPED:
        record->queue = job_queue_name(rt, note);
        add_wait(rt, record, note);
        break;
    case NOTE_FINISHED: break; // its task has been freed
    case NOTE_AWAITS: record->awaiter = rt->activation->promise; break;
    case NOTE_FAILED: record->traceback = copy_text(rt, records, lua_tostring(note->L, -1)); break;
    case NOTE_REPORTED:
        record->error_kind = error_kinds[note->error->kind];
        record->message = copy_text(rt, records, note->error->message);
        record->traceback = copy_text(rt, records, note->error->traceback);
        break;
    case NOTE_SCOPE: add_scope(rt, records, record, note); break;
    default: break;
    }
}

static void set_text(lua_State *L, const char *key, const char *text) {
    if (!text) return;
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static void set_integer(lua_State *L, const char *key, int64_t number) {
    if (number == NEVER) return;
    lua_pushinteger(L, number);
    lua_setfield(L, -2, key);
}

static void set_flag(lua_State *L, const char *key, bool is_set) {
    if (!is_set) return;
    lua_pushboolean(L, true);
    lua_setfield(L, -2, key);
}

static const char *phase_name(Phase phase) {
    static const char *const names[] = {"timers", "pending", "poll", "poll",
                                        "check",  "close",   "frame"};
    return phase < PHASE_TIMERS ? "main" : names[phase - PHASE_TIMERS];
}

void records_push(Runtime *rt, lua_State *L, const Records *records, size_t index) {
    Record record = records->list[index]; // a finalizer may add one, and so move the list
    lua_createtable(L, 0, 16);
    set_text(L, "kind", record.kind);
    set_integer(L, "time", record.time);
    set_integer(L, "turn", (int64_t)record.turn);
    set_text(L, "phase", phase_name(record.phase));
    set_text(L, "profile", record.profile);
    set_integer(L, "loop", record.depth);
    set_integer(L, "id", record.id);
    if (record.new_id) set_integer(L, "newId", record.new_id);
    if (record.awaiter) set_integer(L, "awaiter", (int64_t)(uintptr_t)record.awaiter);
    set_text(L, "queue", record.queue);
    set_text(L, "does", record.does);
    set_integer(L, "due", record.due);
    set_integer(L, "left", record.left);
    set_text(L, "change", record.change);
    set_text(L, "errorKind", record.error_kind);
    set_text(L, record.error_kind ? "message" : "name", record.message);
    set_text(L, "trace", record.traceback);
    origin_push(rt, L, record.origin);
    lua_setfield(L, -2, "origin");
    set_flag(L, "paused", record.paused);
    set_flag(L, "isGroup", record.is_group);
    if (record.change) set_integer(L, "speed", record.speed);
    if (record.file) {
        lua_pushfstring(L, "%s:%d", record.file, record.line);
        lua_setfield(L, -2, "callback");
        set_integer(L, "lastLine", record.last_line);
    } else if (record.address) {
        lua_pushfstring(L, "%p", record.address);
        lua_setfield(L, -2, "address");
    }
}

void records_clear(Runtime *rt, Records *records) {
    for (size_t i = 0; i < records->count; i++) {
        free_text(rt, records->list[i].file);
        free_text(rt, records->list[i].message);
        free_text(rt, records->list[i].traceback);
    }
    records->count = 0;
    records->has_lost = false;
}

void records_destroy(Runtime *rt, Records *records) {
    records_clear(rt, records);
    memory_free(&rt->tasks.memory, records->list, records->capacity * sizeof(Record));
    *records = (Records){0};
}
