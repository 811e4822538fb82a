// How a scenario's virtual clock treats I/O: it jumps while all of that is idle, and time that is
// moved by hand waits for what is in flight.
#ifndef KIT_OUTSIDE_H
#define KIT_OUTSIDE_H

#include "bind/base/runtime.h"
#include "kit/simulator.h"

// The disturber of a scenario, and the start of one whose races are explored.
typedef struct Outside {
    Disturber disturber;
    Runtime *rt;
    Time grace;       // the real time that this move by hand may still wait
    size_t gave_up;   // how many holds there were when that last ran out
    Carrier *carrier; // the network in memory, once the loop has used it
    int connections;
    bool is_deadlocked; // so the scenario was not left to wait for its timeout
} Outside;

static inline Outside *outside_of(const Schedule *schedule) {
    return (Outside *)schedule->disturber;
}

Outside outside_make(Runtime *rt);

// How many of the loop's holds could end with no help from a script.
size_t outside_count_busy(const Schedule *schedule);

// How many results of I/O are queued for the next poll phase.
size_t outside_count_results(const Schedule *schedule);

// How many are queued for the other phases, as they were known at once.
size_t outside_count_known(const Schedule *schedule);

// As Carrier.carry, if there is one.
bool outside_carry(Schedule *schedule, bool is_poll);

// Ends a scenario in which everything waits for everything else.
void outside_give_up(Schedule *schedule);

// Before time is moved by hand.
void outside_renew_grace(Schedule *schedule);

// At MOMENT_GATHER.
void outside_settle(Schedule *schedule);

#endif
