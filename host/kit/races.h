// The choices that the real world makes for a loop, made from a plan instead. Wherever the real
// clock would be read, the virtual one may slip forward, as if the process had been preempted; and
// results from outside may come in another order, or a turn later. The scheduler then goes on as it
// always does, so each order that a plan gives is one that it could give on the real clock.
#ifndef KIT_RACES_H
#define KIT_RACES_H

#include "core/schedule.h"

#define MOST_SLACK 10000
#define MOST_POINTS 16384
#define MOST_PICKS 64

// A point is a moment that has several outcomes. Points are numbered as they come, and take
// outcome 0, that of an ordinary run, unless the plan has a pick for them.
typedef struct Races {
    Disturber disturber;
    struct lh_loop *rt;
    int slack; // the milliseconds that slips may still take
    struct {
        uint16_t point, outcome;
    } plan[MOST_PICKS];
    int planned, picked;
    bool is_cut;    // some outcomes were not offered
    int64_t effort; // the timers, turns, jobs and waits of the run: a rough measure of its cost
    int64_t jobs;   // those that are counted in it
    int points;
    uint16_t outcomes[MOST_POINTS]; // how many each point had
} Races;

static inline Races *races_of(const Schedule *schedule) { return (Races *)schedule->disturber; }

// The function of their disturber.
bool races_disturb(Schedule *schedule, Moment moment);

#endif
