#include "kit/choices.h"

#include <stddef.h>
#include <string.h>

// SplitMix64's, which leaves math.random to the program.
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

Name name_from(Name cause, uint32_t number) {
    return (Name)mix((uint64_t)cause << 32 | number) | 1;
}

void choices_reset(Choices *choices) { memset(choices, 0, offsetof(Choices, plan)); }

int choices_draw(Choices *choices, int count) {
    choices->random += UINT64_C(0x9E3779B97F4A7C15);
    return (int)((mix(choices->random) >> 32) * (uint64_t)count >> 32);
}

bool choices_is_rare(Choices *choices) {
    return choices_draw(choices, choices->length) < choices->depth;
}

bool choices_followed(const Choices *choices) { return choices->picked >= choices->planned; }

int choices_pick(Choices *choices, PointKind kind, int outcomes, int wanted) {
    if (outcomes < 2) return 0;
    if (choices->points == MOST_POINTS || choices->picked == MOST_PICKS) {
        choices->cuts |= CUT_POINTS;
        return 0;
    }
    int point = choices->points++;
    choices->points_of[kind]++;
    choices->kinds[point] = (uint8_t)kind;
    choices->outcomes[point] = choices->worth[point] =
        kind == POINT_ARRIVAL ? 2 : (uint16_t)outcomes;
    if (!choices_followed(choices) && choices->plan[choices->picked].point == point)
        wanted = choices->plan[choices->picked].outcome;
    if (wanted <= 0 || wanted >= outcomes) return 0;
    choices->picks[choices->picked++] = (Pick){point, wanted};
    return wanted;
}

int choices_find(const Choices *choices, Name name) {
    for (int i = 0; i < choices->guided; i++)
        if (choices->guide[i].name == name) return i;
    return -1;
}

static int want(Choices *choices, PointKind kind, int outcomes, Name name) {
    if (choices->style == STYLE_PLAN) return 0;
    if (choices->style == STYLE_GUIDE) {
        int place = choices_find(choices, name);
        return place < 0 ? 0 : choices->guide[place].value;
    }
    if ((kind == POINT_CHOICE || kind == POINT_CLIENT) && choices->style != STYLE_SCATTER)
        return choices_draw(choices, outcomes);
    // Splits are few beside the tasks, by which rareness goes, and a bug may need several.
    bool departs = choices_is_rare(choices) || (kind == POINT_SPLIT && !choices_draw(choices, 4));
    if (departs && kind == POINT_ARRIVAL && choices_draw(choices, 2)) return 1;
    return departs ? 1 + choices_draw(choices, outcomes - 1) : 0;
}

int choices_decide(Choices *choices, PointKind kind, int outcomes, RunStep step) {
    if (outcomes < 2) return 0;
    if (!step.name) step.name = name_from(~(Name)kind, (uint32_t)choices->points_of[kind]);
    step.value = choices_pick(choices, kind, outcomes, want(choices, kind, outcomes, step.name));
    step.kind = STEP_DEPART;
    step.detail = (uint8_t)kind;
    if (step.value) choices_note(choices, step);
    return step.value;
}

// Once room is scarce, only the last of each row of tasks is kept, so that a story still has the
// replies and the end of a run with a long heartbeat.
void choices_note(Choices *choices, RunStep step) {
    if (choices->steps > MOST_STEPS / 2 && step.kind == STEP_TASK &&
        choices->step[choices->steps - 1].kind == STEP_TASK)
        choices->steps--;
    if (choices->steps < MOST_STEPS) choices->step[choices->steps++] = step;
}
