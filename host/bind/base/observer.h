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
    // These are of the async function that has `promise`.
    NOTE_CALLED,    // before its first line runs; the Lua function is at `index` of `L`
    NOTE_SUSPENDED, // it has yielded in an await
    NOTE_UNWINDS,   // a stop is about to close or resume it
    NOTE_ENDED,     // it has returned, raised or been closed; its promise has yet to settle
    NOTE_CLEANS, // the next function to be called is its deferred clean-up; may have no `promise`
    // The rest are of neither.
    NOTE_FAILED,   // `promise` is rejected, or else a job has raised; the failure is on top of `L`
    NOTE_REPORTED, // the host is told of `error`
    NOTE_SCOPE,    // after the `change` "pause", "resume" or "speed" of `scope`
    // Before `scope` is marked as cancelled. `change` says why: "cancel", "failure" (which is on
    // top of `L`), "timeout", "first" (a rival has won), "shutdown", or "end" (its work is done).
    NOTE_STOP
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
    struct Promise *promise;
    int index;
} Note;

typedef struct Observer {
    // Never runs Lua code.
    void (*note)(Runtime *rt, const Note *note);
    // May run a script, so it is called only where a finalizer could run too. Cannot raise.
    void (*flush)(Runtime *rt, lua_State *L);
} Observer;

// Tells the observer of something on the current loop. Cannot raise, and runs no script. Callers
// look at rt->observer first, so as not to build a note for nobody.
void observer_tell(Runtime *rt, Note note);

// The file of a function whose "S" has been asked for; NULL if it is in C or one of our own.
const char *origin_file(const lua_Debug *function);

// Finds the innermost call of a script's function, behind the C function that runs or has yielded.
bool origin_find_call(lua_State *L, lua_Debug *call);

// The line of the script that is calling. It may allocate.
Origin origin_find(Runtime *rt, lua_State *L);

// Pushes "file:line", or nil.
void origin_push(Runtime *rt, lua_State *L, Origin origin);

#endif
