// When frames are due, and how far apart they were.
#ifndef CORE_FRAMES_H
#define CORE_FRAMES_H

#include "core/clock.h"
#include "core/memory.h"

typedef struct Frames {
    Time due;       // of the next, or NEVER
    uint64_t count; // that have begun
    Time last, gap; // when the last one was, and how long after the one before
    bool by_host;   // else the loop makes 60 a second, while one is wanted

    // The host's frames behind the next. Each keeps its place in the scripts' time, so scripts that
    // fall behind their host run in slow motion.
    Time *later;
    size_t first, end, capacity;
} Frames;

void frames_destroy(Frames *frames, const Memory *memory);

// Makes one due at the next sixtieth of a second. `goes_on` says that a frame is asking for it.
void frames_want(Frames *frames, const Clock *clock, bool goes_on);

// The host's frame, at its present time.
void frames_add(Frames *frames, const Clock *clock, const Memory *memory);

// Takes the frame that is due.
void frames_begin(Frames *frames, const Clock *clock);

// Of the frames that are due, leaves only one, at `time`.
void frames_merge(Frames *frames, Time time);

// Nobody wanted those that are due.
void frames_skip(Frames *frames);

#endif
