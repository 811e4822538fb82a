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

typedef struct Tracer {
    // `L` is NULL, and Lua must be left alone, but for NOTE_RUNNING and NOTE_FINISHED.
    void (*note)(Runtime *rt, lua_State *L, const Note *note);
} Tracer;

Origin origin_find(Runtime *rt, lua_State *L);

// Pushes "file:line", or nil.
void origin_push(Runtime *rt, lua_State *L, Origin origin);

// The line of the script that is calling. It may allocate.
static inline Origin origin_here(Runtime *rt, lua_State *L) {
    return UNLIKELY(rt->tracer) ? origin_find(rt, L) : 0;
}

#endif
