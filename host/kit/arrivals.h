// When a reply comes, in the stretch of time between the task before it and the next timer. That
// matters to the timers which it starts, and to those which these start in turn: they all *follow*
// the arrival, and move when it does. A run notes how far each arrival would have to move for such
// a timer to cross another, and explorer/crossings.lua makes new runs of that.
#ifndef KIT_ARRIVALS_H
#define KIT_ARRIVALS_H

#include "kit/races.h"

// A reply has been taken. Lets time pass before it runs, if the plan says so.
void arrivals_decide(Schedule *schedule, Name reply);

// Any other task has been taken.
void arrivals_note_task(Schedule *schedule);

// The run does what depends on the exact time, so any delay of the arrivals so far may matter.
void arrivals_note_time_used(Races *races);

// A timer is being set.
void arrivals_note_arming(Races *races);

// A move of the time by hand begins or ends. Its end is a fixed time, unless it began at one that
// follows an arrival.
void arrivals_note_move(Races *races, bool has_ended);

#endif
