// Where Node, Node 10 and the browser differ. There is one scheduler, and it reads these rows.
#ifndef CORE_PROFILE_H
#define CORE_PROFILE_H

#include <stdbool.h>

typedef enum ProfileName {
    PROFILE_NODE,
    PROFILE_NODE10,
    PROFILE_BROWSER,
    PROFILE_COUNT
} ProfileName;

typedef struct Profile {
    ProfileName name;
    bool is_v1;
    int least_delay;           // in milliseconds; also what the first turn waits for
    bool groups_timers;        // due timers of one delay run together, ahead of earlier deadlines
    bool batches;              // a checkpoint follows a group or the check phase, not each callback
    bool clamps_nested;        // deeply nested timers wait at least 4 ms
    bool rearms_first;         // an interval is re-armed before its callback, not after
    bool keeps_grid;           // an interval that is late stays on the grid of its first deadline
    bool queues_late;          // a timer that falls due in a task goes behind what that task queued
    bool errors_cut;           // an error that a handler takes cuts the checkpoint short
    bool errors_end_intervals; // an interval that raises is not re-armed
    bool spares_immediates;    // a task with no delay waits for at most three due timers
    bool has_node_queues;      // else a tick is a microtask, and an immediate a timer that is due
    bool timers_end_turn;      // the loop may end after the timers phase, not before it
    bool rejections_wait;      // a rejection is judged in a task, not as the checkpoint ends
    bool fixes_rejections;  // all of a batch are reported, even one that a handler has caught since
    bool try_unwraps;       // Promise.try returns the very promise that its function returns
    bool await_wraps;       // await resolves a new promise, even with a promise
    bool splits_file_calls; // reading or writing a whole file takes a turn for each system call
    bool stops_on_error;
    bool stops_on_rejection;
} Profile;

const Profile *profile_get(ProfileName name);

// The rules under which the replay keys of version 1 were made, and still run.
const Profile *profile_get_v1(ProfileName name);

// The profile `name`, of the same version as `model`.
const Profile *profile_like(const Profile *model, ProfileName name);

// As users write them, and then NULL.
extern const char *const profile_names[PROFILE_COUNT + 1];

#endif
