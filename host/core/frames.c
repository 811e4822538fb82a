#include "core/frames.h"

#include <string.h>

#define FRAMES_PER_SECOND 60

void frames_destroy(Frames *frames, const Memory *memory) {
    memory_free(memory, frames->later, frames->capacity * sizeof *frames->later);
    frames->later = NULL;
    frames->first = frames->end = frames->capacity = 0;
}

static Time time_in_second(Time frame) {
    return (frame * SECOND + FRAMES_PER_SECOND - 1) / FRAMES_PER_SECOND;
}

void frames_want(Frames *frames, const Clock *clock, bool goes_on) {
    if (frames->by_host) return;
    Time now = clock_now(clock) - clock->epoch, into_second = now % SECOND;
    Time second = clock->epoch + now - into_second,
         frame = into_second * FRAMES_PER_SECOND / SECOND;
    frames->due = time_add(second, time_in_second(frame + 1));
    // A display goes on making frames while nobody looks.
    Time before = second + time_in_second(frame);
    if (!goes_on && before > frames->last) frames->last = before;
}

static bool make_room(Frames *frames, const Memory *memory) {
    if (frames->end < frames->capacity) return true;
    if (2 * frames->first > frames->end) {
        frames->end -= frames->first;
        memmove(frames->later, frames->later + frames->first, frames->end * sizeof(Time));
        frames->first = 0;
        return true;
    }
    size_t capacity = 2 * frames->capacity + 8;
    Time *later = memory_resize(memory, frames->later, frames->capacity * sizeof(Time),
                                capacity * sizeof(Time));
    if (!later) return false;
    frames->later = later;
    frames->capacity = capacity;
    return true;
}

void frames_add(Frames *frames, const Clock *clock, const Memory *memory) {
    frames->by_host = true;
    if (clock->kind != HOST_CLOCK || frames->due == NEVER) {
        frames->due =
            time_min(frames->due, clock->kind == HOST_CLOCK ? clock->ceiling : clock_now(clock));
        return;
    }
    Time newest = frames->first < frames->end ? frames->later[frames->end - 1] : frames->due;
    // With no memory for it, the frame's time goes to the gap of the next.
    if (clock->ceiling > newest && make_room(frames, memory))
        frames->later[frames->end++] = clock->ceiling;
}

void frames_begin(Frames *frames, const Clock *clock) {
    Time now = clock_now(clock);
    // The microseconds that turns cost must not show, or a replay would depend on them.
    bool is_on_time = clock->kind == HOST_CLOCK ||
                      (clock->kind == VIRTUAL_CLOCK && now - frames->due < MILLISECOND);
    Time time = is_on_time ? frames->due : now;
    frames->gap = time > frames->last ? time - frames->last : 0;
    frames->last = time;
    frames->count++;
    frames->due = frames->first < frames->end ? frames->later[frames->first++] : NEVER;
}

void frames_merge(Frames *frames, Time time) {
    if (frames->due != NEVER) frames->due = time;
    frames->first = frames->end = 0;
}

void frames_skip(Frames *frames) {
    if (frames->by_host && frames->due != NEVER) frames->last = frames->due;
    frames_merge(frames, NEVER);
}
