// A line of things that wait their turn: the one with the lowest rank is first, and any may leave.
// Each waiter embeds its Place, so joining and leaving never allocate.
#ifndef BIND_BASE_LINE_H
#define BIND_BASE_LINE_H

#include <stddef.h>
#include <stdint.h>

// A node of a pairing heap. Joining takes constant time, and leaving logarithmic time.
typedef struct Place {
    struct Place *child, *next;
    struct Place **link; // the pointer that leads here; NULL while it is in no line
    uint64_t rank;
    int slot;     // where a Bag keeps the waiter's Lua value, or 0
    uint8_t kind; // in an agenda: an EntryKind
} Place;

typedef struct Line {
    Place *first;
} Line;

// The struct of `type` that has `place` as its `field`.
#define PLACE_OWNER(place, type, field) ((type *)((char *)(place)-offsetof(type, field)))

// For a place that is in no line, and has its rank.
void line_join(Line *line, Place *place);

// Takes a place out of its line, if it is in one.
void line_leave(Place *place);

#endif
