// A loop, and the scopes that own its work.
#ifndef BIND_BASE_LOOP_H
#define BIND_BASE_LOOP_H

#include "bind/base/values.h"
#include "core/schedule.h"

// All work belongs to a scope, and through it to a loop. A scope is a userdata, but for the root of
// the base loop, for which nil stands.
struct Scope {
    Loop *loop;
    Scope *parent;
    size_t refs;    // its jobs and tasks, and the calls that are running in it
    TaskRef anchor; // while it has references: its task in its parent, and its list of parked tasks
    TaskRef first, last; // its tasks
    int depth;
    bool cancelled, paused;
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
    bool ran_out; // a scenario has ended by itself, so what is still pending would never settle
    TaskRef next_frame; // the task behind nextFrame, while the schedule has begun this many frames:
    uint64_t next_frame_number;
    unsigned next_frame_callers;
    Time sleep_left; // of a scenario, in real time
    Loop *next;
};

// User values of a scope.
enum {
    SCOPE_PARENT = 1,
    SCOPE_LISTENERS,
    SCOPE_CANCEL_TRACEBACK,
    SCOPE_SLOTS = SCOPE_CANCEL_TRACEBACK
};

#endif
