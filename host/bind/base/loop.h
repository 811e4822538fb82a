// A loop, and the scopes that own its work.
#ifndef BIND_BASE_LOOP_H
#define BIND_BASE_LOOP_H

#include "bind/base/values.h"
#include "core/schedule.h"

// The lists in which a scope has its tasks.
typedef enum ScopeList {
    LIST_CHILDREN, // the anchors of the scopes inside it
    LIST_TIMERS,
    LIST_WORK,
    // What a cancel has left until deferred clean-up has ended:
    LIST_POSTPONED, // promises
    LIST_KEPT,      // holds
    SCOPE_LISTS
} ScopeList;

#define PARKED_LISTS (TASK_QUEUES + 2) // one for each queue of a turn, then ticks and microtasks

// How far a scope had come between two frames when it was last paused, resumed or given a speed.
typedef struct FrameMark {
    uint64_t frame;               // the one that had begun last,
    double dt;                    // and the scope's dt in that
    Time origin;                  // the loop's time from which the next frame counts,
    double passed, parent_passed; // and how much had gone by since, here and one scope further out
} FrameMark;

// All work belongs to a scope, and through it to a loop. A scope is a userdata, but for the root of
// the base loop, for which nil stands.
struct lh_scope {
    Loop *loop;
    size_t refs;      // from its microjobs and tasks, and the calls that are running in it
    size_t idle_refs; // those among them that a group does not wait for

    // These three take in the scopes around it, and are kept up to date only while it has an
    // anchor.
    bool cancelled;
    Scope *paused_by;         // the nearest that is paused
    struct ScopeClock *clock; // the nearest

    Scope *parent;
    Scope *measured_by, *group; // the nearest that counts its usage, and that is a group
    Scope *shield;              // the nearest that is or was one
    Scope *shown_as;            // what scripts and hosts are told: itself, another, or NULL
    const char *name;           // this and `data` are the nearest that were given
    void *data;
    int depth;
    TaskRef anchor; // while it has references: the task in its parent that keeps it alive
    struct {
        TaskRef first, last;
    } lists[SCOPE_LISTS];

    bool paused;
    uint8_t has_marker;           // a bit for each of these lists: see pause.h
    TaskRef parked[PARKED_LISTS]; // the first of each circle

    // Its time was `own_mark` when its parent's was `parent_mark`.
    Time own_mark, parent_mark;
    double speed;
    struct ScopeClock *own_clock;
    FrameMark frame_mark;

    int64_t jobs_run;
    Time time_used;

    bool is_shield;     // deferred clean-up is running in it, and no cancel reaches it
    bool is_late;       // a shield that was made after its owner's cancel
    bool lingers;       // it is cancelled, and deferred clean-up in it has yet to end
    bool is_swept;      // a cancel has begun to drop its work
    bool knows_holders; // its cancel has looked for the permits that its functions hold
    uint32_t unjudged;  // of a group: its rejections that may yet get a handler
    bool has_ended;     // it is a group whose promise has its outcome
    bool wants_review;
    Scope *next_review;
};

// A state has a base loop, and a fresh one for each scenario of a spec that is running.
struct Loop {
    Scope root;
    Schedule schedule;
    ValueQueue values[RING_KINDS]; // those of the jobs in the schedule's rings
    ValueQueue changed;            // observers that have changes to deliver
    size_t changed_count;
    bool will_notify;    // their microtask is queued
    ValueQueue failures; // errors that no script handled
    size_t failure_count;
    bool out_of_memory; // a failure for which there was no room
    bool raises;        // a call from Lua is driving it, and takes the failures
    bool said_before_exit;
    unsigned turns_added; // for errors that a handler took
    bool ran_out; // a scenario has ended by itself, so what is still pending would never settle
    bool is_shutting_down; // or has shut down
    bool is_in_grace;      // of a shutdown: whatever still waits outside every scope is dead
    TaskRef next_frame; // the task behind nextFrame, while the schedule has begun this many frames:
    uint64_t next_frame_number;
    unsigned next_frame_callers;
    uint64_t even_frame; // from this one on, no scope has changed its rate within a frame
    bool is_frame_late;  // the running job waited for a frame that passed while it was paused
    Scope *reviews;      // in which a group or a clean-up may have ended
    Time sleep_left;     // of a scenario, in real time
    // Optional, of a scenario: sees a contained error first, and returns true to keep it.
    bool (*takes_error)(Loop *loop, const lh_error *error);
    Loop *next;
};

// User values of a scope.
enum {
    SCOPE_PARENT = 1,
    SCOPE_LISTENERS,
    SCOPE_CANCEL_TRACEBACK,
    SCOPE_NAME,
    SCOPE_ON_ERROR,
    SCOPE_CLOCK,
    SCOPE_ENDED,   // the promise that its cancel returned
    SCOPE_PROMISE, // of a group: the one that its caller has,
    SCOPE_BODY,    // and that of its function
    SCOPE_SLOTS = SCOPE_BODY
};

#endif
