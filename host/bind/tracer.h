// The one seam through which work is watched. With no tracer, it costs a branch.
#ifndef BIND_TRACER_H
#define BIND_TRACER_H

#include "bind/runtime.h"

// Numbers a line of source; 0 is unknown. Origins are kept only while there is a tracer.
typedef uint32_t Origin;

typedef enum NoteKind { NOTE_SCHEDULED, NOTE_RUNNING, NOTE_FINISHED, NOTE_DROPPED } NoteKind;

typedef struct Note {
    NoteKind kind;
    Loop *loop;
    TaskRef task; // 0 for a job, which has the two fields below instead
    JobQueue queue;
    uint64_t number; // in its queue
    int action;
    Origin origin;
} Note;

// Needs a tracer. It never runs Lua code.
void tracer_note(Runtime *rt, const Note *note);

// Hands the notes so far to the listener, if there is one. That is a script, so call this only
// where a finalizer could run too. Cannot raise.
void tracer_flush(Runtime *rt, lua_State *L);

// There is a tracer from a hold to its release. Holding may raise.
void tracer_hold(Runtime *rt, lua_State *L);
void tracer_release(Runtime *rt);

// As the runtime ends.
void tracer_destroy(Runtime *rt);

// Pushes a line of text for each origin whose work has run within the last `jobs` jobs.
void tracer_push_recent(Runtime *rt, lua_State *L, uint64_t jobs);

// Adds its functions to the table on top.
void tracer_open(Runtime *rt, lua_State *L);

Origin origin_find(Runtime *rt, lua_State *L);

// Pushes "file:line", or nil.
void origin_push(Runtime *rt, lua_State *L, Origin origin);

// The line of the script that is calling. It may allocate.
static inline Origin origin_here(Runtime *rt, lua_State *L) {
    return UNLIKELY(rt->tracer) ? origin_find(rt, L) : 0;
}

#endif
