// The one seam through which work is watched. With no observer, it costs a branch.
#ifndef BIND_BASE_OBSERVER_H
#define BIND_BASE_OBSERVER_H

#include "bind/base/common.h"
#include "core/schedule.h"

// Numbers a line of source; 0 is unknown. Origins are kept only while there is an observer.
typedef uint32_t Origin;

typedef enum NoteKind { NOTE_SCHEDULED, NOTE_RUNNING, NOTE_FINISHED, NOTE_DROPPED } NoteKind;

typedef struct Note {
    NoteKind kind;
    Loop *loop;
    TaskRef task; // 0 for a job, which has the two fields below instead
    RingKind queue;
    uint64_t number; // in its queue
    int action;
    Origin origin;
} Note;

typedef struct Observer {
    // Never runs Lua code.
    void (*note)(Runtime *rt, const Note *note);
    // May run a script, so it is called only where a finalizer could run too. Cannot raise.
    void (*flush)(Runtime *rt, lua_State *L);
} Observer;

// The line of the script that is calling. It may allocate.
Origin origin_find(Runtime *rt, lua_State *L);

// Pushes "file:line", or nil.
void origin_push(Runtime *rt, lua_State *L, Origin origin);

#endif
