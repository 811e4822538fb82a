// The choices that the real world makes for a loop, made by the explorer instead. Wherever the real
// clock would be read, the virtual one may slip forward, as if the process had been preempted;
// results of I/O may come in another order, or a turn later; and a mocked reply may come between
// any two tasks. The scheduler then goes on as it always does.
#ifndef KIT_RACES_H
#define KIT_RACES_H

#include "kit/choices.h"
#include "kit/outside.h"

#define MOST_SLACK 10000
#define MOST_REPLIES 4096
#define MOST_SPELLS 16384
#define MOST_CROSSINGS 8192
#define ORIGIN_BUCKETS 64

typedef struct Reply {
    Name name;
    int rank; // the lowest comes first. Under a guide, its place there, or -1
} Reply;

// Written by slips.c.
typedef struct Slips {
    int slack;        // the milliseconds that they may still take
    int matter;       // those at the points before this one might change the order
    bool in_interval; // whose next deadline counts from before its callback
    bool all_matter;  // a script has used the exact time
} Slips;

// Written by replies.c. A gap lies between two tasks, and a rival is a task that is no reply.
typedef struct Replies {
    TaskRef late; // the list of those that are held back; 0 while no loop has these races
    int count, rivals;
    int overtaken;  // the tasks that have run while one was late
    Time patience;  // the last deadline that was pending once too many had
    int renewals;   // of that
    int rival_rank; // as a reply's
    int last_rank;  // that a chain has dropped to
    int running;    // the number of the reply that is, or -1
    Name cause;     // of the task that is running
    uint32_t caused;
    uint16_t runs_of[ORIGIN_BUCKETS]; // to name rivals by
    bool is_asked, is_forced;         // in this gap
    int open_point;                   // at which the next task was not known, or -1
    double breadth;                   // a guess at the count of orders
} Replies;

// The next four are written by arrivals.c. Arrivals are numbered from 1, and 0 is fixed time.
typedef struct Arrival {
    int32_t point;         // or -1
    int32_t delay, room;   // how many milliseconds it came late, and could have
    int32_t after, before; // the arrivals that the task before it, and the next timer, follow
} Arrival;

// If `mover` came `ms` later, a timer that follows it would reach one that follows `other`.
typedef struct Crossing {
    int32_t mover, other, ms;
} Crossing;

// The tasks that are scheduled from here to the next spell follow this arrival.
typedef struct Spell {
    uint32_t after_serial;
    int arrival;
} Spell;

typedef struct Arrivals {
    int count, crossings, spells;
    int current;    // that the running task follows
    int exact;      // the exact time of the first so many matters
    bool uses_time; // a script has
} Arrivals;

typedef struct Races {
    Outside outside;
    int version;      // of the keys whose rules apply
    int version_used; // the oldest that gives this same run
    int resets;       // the connections that may still break
    int64_t effort;   // the timers, turns, jobs and waits of the run: a rough measure of its cost
    int64_t jobs;     // those that are counted in it
    Slips slips;
    Replies replies;
    Arrivals arrivals;
    Reply reply[MOST_REPLIES];
    Arrival arrival[MOST_REPLIES];
    Crossing crossing[MOST_CROSSINGS];
    Spell spell[MOST_SPELLS];
    Choices choices;
} Races;

// Those of a schedule that is known to have races.
static inline Races *races_of(const Schedule *schedule) { return (Races *)schedule->disturber; }

// Those of any schedule, if it has races in which replies and choices take part; or NULL.
Races *races_find(const Schedule *schedule);

// Makes them those of the ordinary run, not yet begun.
void races_reset(Races *races, Runtime *rt, int version, int slack, int resets);

// Whether a rule that came with `version` applies. If so, the run's key needs that version.
static inline bool races_use_version(Races *races, int version) {
    if (races->version >= version && races->version_used < version) races->version_used = version;
    return races->version >= version;
}

// Gives a schedule the races, and the rules of their version. The pool must have room for a task.
void races_attach(Races *races, Schedule *schedule);
void races_detach(Schedule *schedule);

// After a run, puts `worth` right for the points that turned out to change nothing.
void races_conclude(Races *races);

// A step at the schedule's present time.
static inline RunStep step_now(const Schedule *schedule) {
    return (RunStep){.time = schedule->clock.now - schedule->clock.epoch};
}

#endif
