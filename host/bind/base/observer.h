// The one seam through which work is watched. With no observer, it costs a branch.
#ifndef BIND_BASE_OBSERVER_H
#define BIND_BASE_OBSERVER_H

#include "bind/base/common.h"
#include "core/schedule.h"

// Numbers a line of source; 0 is unknown. Origins are kept only while there is an observer.
typedef uint32_t Origin;

typedef enum NoteKind {
    NOTE_SCHEDULED,
    NOTE_RUNNING,
    NOTE_FINISHED,
    NOTE_DROPPED,
    // The rest are not of one job.
    NOTE_AWAITS,   // the innermost async function does
    NOTE_FAILED,   // a promise is rejected or a job has raised; the traceback is on top of `L`
    NOTE_REPORTED, // the host is told of `error`
    NOTE_SCOPE     // after the `change` "pause", "resume" or "speed" of `scope`; before "cancel"
} NoteKind;

typedef struct Note {
    NoteKind kind;
    Loop *loop;
    TaskRef task; // 0 for a job, which has the two fields below instead
    RingKind queue;
    uint64_t number; // in its queue
    int action;
    Origin origin;
    lua_State *L; // has on top the `count` values of a microjob that is scheduled or runs
    int count;
    bool packed;
    const lh_error *error;
    const Scope *scope;
    const char *change;
} Note;

typedef struct Observer {
    // Never runs Lua code.
    void (*note)(Runtime *rt, const Note *note);
    // May run a script, so it is called only where a finalizer could run too. Cannot raise.
    void (*flush)(Runtime *rt, lua_State *L);
} Observer;

// Tells the observer, which there must be, of something on the current loop.
void observer_tell(Runtime *rt, Note note);

// The file of a function whose "S" has been asked for; NULL if it is in C or one of our own.
const char *origin_file(const lua_Debug *function);

// The line of the script that is calling. It may allocate.
Origin origin_find(Runtime *rt, lua_State *L);

// Pushes "file:line", or nil.
void origin_push(Runtime *rt, lua_State *L, Origin origin);

#endif
