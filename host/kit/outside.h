// How a scenario's virtual clock treats I/O: it jumps while all of that is idle, and time that is
// moved by hand waits for what is in flight.
#ifndef KIT_OUTSIDE_H
#define KIT_OUTSIDE_H

#include "bind/base/runtime.h"

// The disturber of a scenario, and the start of one whose races are explored.
typedef struct Outside {
    Disturber disturber;
    Runtime *rt;
    Time grace;     // the real time that this move by hand may still wait
    size_t gave_up; // how many holds there were when that last ran out
} Outside;

Outside outside_make(Runtime *rt);

// How many of the loop's holds could end with no help from a script.
size_t outside_count_busy(const Schedule *schedule);

// How many results of I/O are queued for the next poll phase.
size_t outside_count_results(const Schedule *schedule);

// Before time is moved by hand.
void outside_renew_grace(Schedule *schedule);

// At MOMENT_GATHER.
void outside_settle(Schedule *schedule);

#endif
