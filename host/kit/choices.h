// The one source of every choice in an explored run. A point is a moment that has several outcomes.
// Points are numbered as they come, and outcome 0 is that of the ordinary run. Whatever decided a
// run, its departures from outcome 0 are written down, and are a plan that repeats it.
#ifndef KIT_CHOICES_H
#define KIT_CHOICES_H

#include "core/clock.h"
#include "kit/simulator.h"

#define MOST_POINTS 16384
#define MOST_PICKS 1024
#define MOST_OUTCOMES UINT16_MAX
#define MOST_STEPS 8192
#define MOST_GUIDED 1024

typedef enum PointKind {
    POINT_SLIP,    // the clock slips
    POINT_POLL,    // which result of I/O is next
    POINT_REPLY,   // which reply is next, if any
    POINT_ARRIVAL, // how long after the task before it a reply comes
    POINT_CHOICE,  // spec.choose
    POINT_SPLIT,   // how many bytes a read gets
    POINT_RESET,   // a connection breaks
    POINT_CLIENT,  // which of those that connect a server accepts next
    POINT_KINDS
} PointKind;

// What a run could not vary. explorer.lua has the words for each.
typedef enum Cut {
    CUT_IO = 1,         // real I/O took part
    CUT_POINTS = 2,     // there were too many points, departures, replies or outcomes
    CUT_OVERTAKING = 4, // too many tasks ran ahead of a late reply
    CUT_SPLITS = 8,
    CUT_CROSSINGS = 16
} Cut;

// What decides a run.
typedef enum Style {
    STYLE_PLAN,
    STYLE_SCATTER,    // a few departures, at random points
    STYLE_PRIORITIES, // each chain of replies has a random priority, and a few drop theirs (PCT)
    STYLE_SHUFFLE,    // each reply has a random priority of its own
    STYLE_WALK,       // whatever could be next is as likely as the rest
    STYLE_GUIDE,      // a list of names, from which the shrinker takes one after another away
    STYLES
} Style;

typedef struct Pick {
    int32_t point, outcome;
} Pick;

// Stands for a reply or a point by what caused it, so it mostly outlasts a change of the order.
typedef uint32_t Name;

// For a point, `value` is its outcome. For a reply, it is how many other tasks run before it.
typedef struct Guided {
    Name name;
    int value;
} Guided;

typedef enum StepKind {
    STEP_TASK,   // any but a reply
    STEP_ASK,    // spec.anytime is called
    STEP_HOLD,   // a reply is held back
    STEP_REPLY,  // it comes in its turn
    STEP_PULL,   // it comes out of turn
    STEP_DEPART, // at a point of another kind
    STEP_NOTE,   // something happens that only the story needs
} StepKind;

// What a run did, for the shrinker and the story.
typedef struct RunStep {
    uint8_t kind, detail; // the kind of a task, or of a point
    Name name;
    uint32_t origin;
    int value; // as in Guided
    Time time;
    Traffic traffic; // of the network
} RunStep;

typedef struct Choices {
    Style style;
    int planned, guided;
    uint64_t random;
    int depth, length; // a random run departs, or drops a priority, `depth` times in `length`
    bool pulls;        // the replies of the guide come before the others, not after them

    int points, picked, steps;
    int points_of[POINT_KINDS];
    unsigned cuts; // of Cut

    Pick plan[MOST_PICKS], picks[MOST_PICKS];
    Guided guide[MOST_GUIDED];
    uint8_t kinds[MOST_POINTS];
    uint16_t outcomes[MOST_POINTS]; // but for the delays of an arrival
    uint16_t worth[MOST_POINTS];    // the outcomes from here on give no order that others do not
    RunStep step[MOST_STEPS];
} Choices;

// Makes them those of the ordinary run, not yet begun.
void choices_reset(Choices *choices);

// From 0 to count - 1.
int choices_draw(Choices *choices, int count);

// True `depth` times in `length`.
bool choices_is_rare(Choices *choices);

// Makes a point, if there are two outcomes or more, and returns the plan's or else `wanted`.
int choices_pick(Choices *choices, PointKind kind, int outcomes, int wanted);

// The same, for a point that the style can decide from its name alone. That is 0 for one that is
// known by its number among those of its kind. `step` has its origin and time.
int choices_decide(Choices *choices, PointKind kind, int outcomes, RunStep step);

// The place of a name in the guide, or -1.
int choices_find(const Choices *choices, Name name);

void choices_note(Choices *choices, RunStep step);

// Whether the run has made every departure of its plan.
bool choices_followed(const Choices *choices);

Name name_from(Name cause, uint32_t number);

#endif
