// What a loop decides only when no tick or microtask is queued: ending a group, beginning a stop,
// handing a value over. One microjob stands for the whole agenda, and sees to one entry at a time,
// so all that an entry sets off has run before the next is looked at. run/turns.c runs the entries.
#ifndef BIND_WORK_AGENDA_H
#define BIND_WORK_AGENDA_H

#include "bind/base/runtime.h"

// The order of the agenda. Within one turn, the oldest entry is first.
typedef enum Turn {
    TURN_REVIEW,    // a group may have ended, or a scope's pause has changed
    TURN_SENT,      // a sender goes on
    TURN_WON,       // Promise.first stops its losers
    TURN_FAILED,    // a group that has failed is stopped
    TURN_HAND_OVER, // a value leaves its source
    TURN_RACE       // a race decides, now that the requests ahead of its winner have had their turn
} Turn;

// Which struct has an entry's Place.
typedef enum EntryKind {
    ENTRY_SCOPE,
    ENTRY_SOURCE, // a channel or a semaphore
    ENTRY_OFFER,  // the Native of a host's request
    ENTRY_CALL    // a userdata of its own, with a packed call
} EntryKind;

#define AGE_BITS 56 // of a rank; the turn stands above them

static inline Turn entry_turn(const Place *entry) { return (Turn)(entry->rank >> AGE_BITS); }

// Whether a tick or a microtask is queued, which comes before the agenda.
static inline bool has_microjobs(const Loop *loop) {
    const Ring *rings = loop->schedule.rings;
    return ring_count(&rings[QUEUE_TICKS]) || ring_count(&rings[QUEUE_MICROTASKS]);
}

// Whether the agenda's microjob has anything to do: an entry, a doubt (promise/wants.h) or a part
// of a stop (promise/stop_queue.h).
static inline bool agenda_has_work(const Runtime *rt, const Loop *loop) {
    return loop->agenda.first || rt->doubt_count || rt->stop_queue;
}

void agenda_queue_job(Runtime *rt, Loop *loop);

// Queues the agenda's microjob, unless it is queued. Neither this nor agenda_add can raise, or run
// a finalizer.
static inline void agenda_wake(Runtime *rt, Loop *loop) {
    if (!ring_count(&loop->schedule.rings[QUEUE_AGENDA])) agenda_queue_job(rt, loop);
}

// Adds an entry, or moves one that is there.
void agenda_add(Runtime *rt, Loop *loop, Place *entry, EntryKind kind, Turn turn, uint64_t age);

// Comes before agenda_add for an entry that lies in the Lua value at `index`, and keeps that alive.
void agenda_keep(Runtime *rt, lua_State *L, int index, Place *entry);

// Pushes the value that agenda_keep was given.
void agenda_push_value(Runtime *rt, lua_State *L, const Place *entry);

// Takes an entry off, if it is there, and lets go of its value. Cannot raise.
void agenda_remove(Runtime *rt, Place *entry);

// Pops a C function and its `count` arguments, to be called in that turn of the current loop.
void agenda_add_call(Runtime *rt, lua_State *L, Turn turn, uint64_t age, int count);

// Puts a scope on the agenda for that turn, unless it has an earlier one. It is kept alive so long.
void scope_request_turn(Runtime *rt, Scope *scope, Turn turn);

// Empties the agenda of a loop that has ended.
void agenda_close(Runtime *rt, Loop *loop);

#endif
