// Where the clock may slip in an explored run, and whether that could change the order.
#ifndef KIT_SLIPS_H
#define KIT_SLIPS_H

#include "kit/races.h"

// Whether the first turn starts at once, where it would wait for the timers of the least delay.
bool slips_hurry_first_turn(Schedule *schedule);

void slips_before_turn(Schedule *schedule);
void slips_before_arming(Schedule *schedule);
void slips_before_frame(Schedule *schedule);

// The task that is about to run, or NULL once it has.
void slips_note_task(Schedule *schedule, const Task *task);

// Whether a slip of up to `most` milliseconds would make a timer or a frame due.
bool slips_could_make_due(Schedule *schedule, int most);

// Before a task is chosen: if slips could make that another, all of them so far matter.
void slips_look_ahead(Schedule *schedule);

#endif
