// The replies of spec.anytime and of the network in memory. Each is a task of the poll phase with a
// negative source, and in the ordinary run that is all. An explored run may, in any gap between two
// tasks, hold back the reply whose turn it is, which is then late, or pull any reply forward. A
// late reply that is not pulled comes when nothing else can happen.
#ifndef KIT_REPLIES_H
#define KIT_REPLIES_H

#include "core/phases.h"
#include "kit/races.h"

// The source of a new reply's task. `races` may be NULL. With no name, it is named by its cause.
int64_t replies_ask(Races *races, const Schedule *schedule, uint32_t origin, Name name);

// The next name of something that the running task causes.
Name replies_next_name(Races *races);

// Takes the reply that comes in this gap, if one does.
bool replies_take(Schedule *schedule);

// The scheduler has taken a task, which may be a reply.
void replies_note_taken(Schedule *schedule);

// Of a timer or a frame, or NEVER. Unlike schedule_deadline, this leaves the heap as stale as it
// is, which the order depends on.
Time replies_next_deadline(Schedule *schedule);

// Before poll waits: lets a late reply come, if the wait would be one for the outside.
void replies_before_wait(Schedule *schedule);

// Queues every late reply again.
void replies_release_all(Schedule *schedule);

// Whether a task other than a timer, a frame or a reply is queued.
bool replies_have_ready_rival(const Schedule *schedule);

#endif
