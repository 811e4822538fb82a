// What a trace is told of each kind of note: the fields of trace/jobs.lua's loophost.Note.
#ifndef KIT_TRACER_NOTES_H
#define KIT_TRACER_NOTES_H

#include "kit/tracer_records.h"

// Adds the records of a note. Never allocates in Lua, and runs no script.
void note_record(Runtime *rt, Records *records, const Note *note);

// The loop's time as scripts see it, in microseconds.
static inline Time loop_time(const Loop *loop) {
    return clock_start(&loop->schedule.clock) - loop->schedule.clock.epoch;
}

#endif
