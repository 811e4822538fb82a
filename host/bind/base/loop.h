// A loop, and the scopes that own its work.
#ifndef BIND_BASE_LOOP_H
#define BIND_BASE_LOOP_H

#include "bind/base/host.h"
#include "bind/base/line.h"
#include "bind/base/values.h"
#include "core/schedule.h"

// The lists in which a scope has its tasks.
typedef enum ScopeList {
    LIST_CHILDREN, // the anchors of the scopes inside it
    LIST_TIMERS,
    LIST_WORK,
    LIST_STOPPED, // promises and holds that a stop has reached, and that have yet to end
    LIST_KEPT,    // holds that a stop leaves open until all else has ended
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
    Budget budget;

    uint32_t age; // counted with the calls of async functions
    int line;     // in SCOPE_SOURCE
    Place entry;  // in the loop's agenda

    // Of a stop: see promise/stop_queue.h.
    size_t unended;    // what a stop of the scope would wait for
    bool is_ending;    // it is cancelled, and its stop is not over
    bool is_swept;     // that stop has dropped the work that had to be looked at
    bool is_expired;   // its grace time has run out, so nothing in it may linger
    bool is_shield;    // deferred clean-up is running in it, and no cancel reaches it
    lh_id grace_timer; // or 0

    bool gathers;      // failures, for its promise: see work/gather.h
    bool has_outcome;  // a group that has failed, timed out or found its winner,
    uint8_t stop_turn; // and the Turn in which it is stopped for that

    bool has_waits;         // something in it has waited for a request,
    bool has_changed_pause; // so whether that is wanted may have changed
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
    uint64_t shutdown_age; // the root's requests and sends up to this age have been cancelled
    TaskRef next_frame; // the task behind nextFrame, while the schedule has begun this many frames:
    uint64_t next_frame_number;
    unsigned next_frame_callers;
    uint64_t even_frame; // from this one on, no scope has changed its rate within a frame
    bool is_frame_late;  // the running job waited for a frame that passed while it was paused
    Line agenda;         // see work/agenda.h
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
    SCOPE_SOURCE,   // of the line that made the group, or else cancelled the scope
    SCOPE_ENDED,    // the promise that its cancel returned
    SCOPE_FAILURES, // the list of those that it has gathered
    SCOPE_CUT,      // the list of what its grace time has cut short
    SCOPE_PROMISE,  // of a group: the one that its caller has,
    SCOPE_RESULT,   // the one that has its values,
    SCOPE_REASON,   // and the record of the error that ends it, if that is no failure
    SCOPE_SLOTS = SCOPE_REASON
};

#endif
