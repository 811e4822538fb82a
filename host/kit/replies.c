#include "kit/replies.h"

#include "kit/arrivals.h"
#include "kit/tracer.h"

#include <limits.h>

#define MOST_OFFERED 256 // replies at one point, of the late ones and of the others
// So that an interval, or a chain of replies, that ends with a late reply does end.
#define MOST_OVERTAKING 1000
#define MOST_PATIENT 100000 // the same, while a timer is pending that it should be able to outlast
#define MOST_RENEWALS 8
#define OFFERS_PER_EFFORT 64
#define RANDOM_RANKS (1 << 30)
#define UNCOUNTED (-1 - (int64_t)MOST_REPLIES) // the source of a reply that takes no part

// The outcomes of a point, in this order: the head comes, or with none the loop goes on; the head
// is held back; one of the late replies is pulled; one of the other replies is.
typedef struct Offer {
    TaskRef head; // the reply whose turn it is, or 0
    bool may_hold, has_rival;
    int late, count;
    TaskRef pulls[2 * MOST_OFFERED];
} Offer;

// Its number, or -1 for another task.
static int reply_number(const Schedule *schedule, TaskRef ref) {
    const Task *task = task_at(schedule->pool, ref);
    bool counts = task->kind == TASK_POLL && task->source < 0 && task->source != UNCOUNTED;
    return counts ? (int)(-1 - task->source) : -1;
}

static Reply *reply_of(const Schedule *schedule, TaskRef ref) {
    return &races_of(schedule)->reply[reply_number(schedule, ref)];
}

static bool has_priorities(const Choices *choices) {
    return choices->style >= STYLE_PRIORITIES && choices->style <= STYLE_WALK;
}

Name replies_next_name(Races *races) {
    return name_from(races->replies.cause, races->replies.caused++);
}

int64_t replies_ask(Races *races, const Schedule *schedule, uint32_t origin, Name name) {
    if (!races) return UNCOUNTED;
    races->effort++;
    Replies *replies = &races->replies;
    Choices *choices = &races->choices;
    if (replies->count == MOST_REPLIES) {
        choices->cuts |= CUT_POINTS;
        return UNCOUNTED;
    }
    // arrivals.c knows timers by their serials, which the base loop's have only while it is traced.
    Runtime *rt = races->outside.rt;
    if (!replies->count && schedule == &rt->base.schedule) tracer_ref(rt, rt->main);
    Reply *reply = &races->reply[replies->count];
    reply->name = name ? name : replies_next_name(races);
    if (has_priorities(choices) && !replies->count)
        replies->rival_rank = choices_draw(choices, RANDOM_RANKS);
    if (choices->style == STYLE_PRIORITIES && replies->running >= 0) {
        reply->rank = races->reply[replies->running].rank;
        replies->running = -1; // any more that it causes start chains of their own
    } else if (has_priorities(choices)) {
        reply->rank = choices_draw(choices, RANDOM_RANKS);
    } else {
        reply->rank = choices_find(choices, reply->name);
    }
    RunStep step = step_now(schedule);
    step.kind = STEP_ASK;
    step.name = reply->name;
    step.origin = origin;
    choices_note(choices, step);
    return -1 - (int64_t)replies->count++;
}

// Of a list that is too long to be offered whole, it is taken to be true.
static bool has_other_than_replies(const Schedule *schedule, TaskRef list) {
    int count = 0;
    for (TaskRef ref = list; (ref = task_at(schedule->pool, ref)->next) != list;)
        if (reply_number(schedule, ref) < 0 || ++count > MOST_OFFERED + 1) return true;
    return false;
}

bool replies_have_ready_rival(const Schedule *schedule) {
    for (int kind = 0; kind < TASK_FRAME; kind++)
        if (has_other_than_replies(schedule, schedule->queues[kind])) return true;
    return has_other_than_replies(schedule, schedule->batch);
}

Time replies_next_deadline(Schedule *schedule) {
    Timers *timers = &schedule->timers;
    if (!timers->count) return schedule->frames.due;
    timers_order_new(timers);
    Time limit = task_at(schedule->pool, list_first(schedule->pool, timers->heap->list))->deadline;
    return time_min(timers_due_after(timers, 0, -1, limit), schedule->frames.due);
}

// While time is moved by hand, the rest of the scenario's own function is one.
static bool has_rival(Schedule *schedule) {
    return schedule->clock.kind == HOST_CLOCK || replies_next_deadline(schedule) != NEVER ||
           replies_have_ready_rival(schedule) || outside_count_busy(schedule);
}

static void offer_list(const Schedule *schedule, Offer *offer, TaskRef list, int most) {
    for (TaskRef ref = list; (ref = task_at(schedule->pool, ref)->next) != list;) {
        if (task_at(schedule->pool, ref)->source == UNCOUNTED) return; // as are all after it
        if (ref == offer->head || reply_number(schedule, ref) < 0) continue;
        if (offer->count == most) {
            races_of(schedule)->choices.cuts |= CUT_POINTS;
            return;
        }
        offer->pulls[offer->count++] = ref;
    }
}

// Late replies are offered once in a gap, since one that has just been held must be overtaken.
static void make_offer(Schedule *schedule, Offer *offer) {
    const Replies *replies = &races_of(schedule)->replies;
    const TaskPool *pool = schedule->pool;
    TaskRef first = list_first(pool, schedule->batch);
    offer->head = first && reply_number(schedule, first) >= 0 ? first : 0;
    offer->has_rival = has_rival(schedule);
    bool is_last_resort =
        !offer->has_rival && !first && !list_first(pool, schedule->queues[TASK_POLL]);
    if (is_last_resort) offer->head = list_first(pool, replies->late);
    offer->count = 0;
    if (!replies->is_asked) offer_list(schedule, offer, replies->late, MOST_OFFERED);
    offer->late = offer->count;
    if (schedule->batch_kind == TASK_POLL)
        offer_list(schedule, offer, schedule->batch, offer->late + MOST_OFFERED);
    offer_list(schedule, offer, schedule->queues[TASK_POLL], offer->late + MOST_OFFERED);
    offer->may_hold = offer->head && (offer->has_rival || offer->count > offer->late);
}

static int first_pull(const Offer *offer) { return 1 + offer->may_hold; }

// The outcome that lets a rival come next, or leads there.
static int toward_rival(const Offer *offer) { return offer->may_hold; }

// The outcome of the reply with the lowest rank that is not negative, or -1; and that rank.
static int find_best(const Schedule *schedule, const Offer *offer, int *rank) {
    int best = -1;
    *rank = INT_MAX;
    for (int i = offer->head ? -1 : 0; i < offer->count; i++) {
        int own = reply_of(schedule, i < 0 ? offer->head : offer->pulls[i])->rank;
        if (own < 0 || own >= *rank) continue;
        *rank = own;
        best = i < 0 ? 0 : first_pull(offer) + i;
    }
    // The first in the queue needs no pull, if nothing could come before it.
    return !offer->head && !offer->has_rival && best == first_pull(offer) + offer->late ? 0 : best;
}

static int follow_priorities(const Schedule *schedule, const Offer *offer) {
    Races *races = races_of(schedule);
    if (races->choices.style == STYLE_WALK && !races->replies.is_asked) {
        races->replies.rival_rank = choices_draw(&races->choices, RANDOM_RANKS);
        for (int i = offer->head ? -1 : 0; i < offer->count; i++)
            reply_of(schedule, i < 0 ? offer->head : offer->pulls[i])->rank =
                choices_draw(&races->choices, RANDOM_RANKS);
    }
    int rank, best = find_best(schedule, offer, &rank);
    return offer->has_rival && races->replies.rival_rank < rank ? toward_rival(offer) : best;
}

// The replies of the guide keep its order. The others come as in the ordinary run.
static int follow_guide(const Schedule *schedule, const Offer *offer) {
    const Races *races = races_of(schedule);
    bool head_is_free = offer->head && reply_of(schedule, offer->head)->rank < 0;
    bool more_are_free = false;
    for (int i = offer->late; i < offer->count; i++)
        more_are_free |= reply_of(schedule, offer->pulls[i])->rank < 0;
    int rank, best = find_best(schedule, offer, &rank);
    if (best < 0) return 0;
    bool waits = offer->has_rival && races->choices.guide[rank].value > races->replies.rivals;
    if (!waits && (races->choices.pulls || !(head_is_free || more_are_free))) return best;
    return head_is_free ? 0 : offer->may_hold;
}

static int want(const Schedule *schedule, const Offer *offer, int outcomes) {
    Choices *choices = &races_of(schedule)->choices;
    if (has_priorities(choices)) return follow_priorities(schedule, offer);
    if (choices->style == STYLE_GUIDE) return follow_guide(schedule, offer);
    if (choices->style == STYLE_PLAN || !choices_is_rare(choices)) return 0;
    return choices_draw(choices, 2) ? 1 : 1 + choices_draw(choices, outcomes - 1);
}

// A pull of a reply that is not late gives what holding those before it gives, unless a rival
// stands between. With no head, replies_note_taken finds that out.
static int decide(Schedule *schedule, const Offer *offer) {
    Races *races = races_of(schedule);
    Replies *replies = &races->replies;
    Choices *choices = &races->choices;
    int outcomes = first_pull(offer) + offer->count, point = choices->points;
    if (offer->head) replies->open_point = -1;
    if (outcomes < 2 || replies->open_point >= 0) return 0;
    if (!replies->is_asked) replies->breadth *= !!offer->head + offer->count + offer->has_rival;
    int outcome = choices_pick(choices, POINT_REPLY, outcomes, want(schedule, offer, outcomes));
    if (choices->points > point) {
        choices->worth[point] = (uint16_t)(first_pull(offer) + offer->late);
        if (!offer->head) replies->open_point = point;
    }
    return outcome;
}

static void note_reply(const Schedule *schedule, StepKind kind, TaskRef ref) {
    Races *races = races_of(schedule);
    RunStep step = step_now(schedule);
    step.kind = kind;
    step.name = reply_of(schedule, ref)->name;
    step.value = races->replies.rivals;
    choices_note(&races->choices, step);
}

static void move_last(Schedule *schedule, TaskRef ref, TaskRef list) {
    list_remove(schedule->pool, task_at(schedule->pool, ref));
    list_insert(schedule->pool, list, ref, task_at(schedule->pool, ref));
}

// Under priorities, whatever runs may drop behind all the others.
static void maybe_drop(Races *races, int *rank) {
    if (races->choices.style == STYLE_PRIORITIES && choices_is_rare(&races->choices))
        *rank = RANDOM_RANKS + races->replies.last_rank++;
}

static void begin_task(const Schedule *schedule, Name name, int number) {
    Replies *replies = &races_of(schedule)->replies;
    replies->overtaken += list_first(schedule->pool, replies->late) != 0;
    replies->cause = name;
    replies->caused = 0;
    replies->running = number;
    replies->is_asked = replies->is_forced = false;
    replies->open_point = -1;
}

static bool take(Schedule *schedule, TaskRef ref, StepKind kind) {
    Races *races = races_of(schedule);
    Reply *reply = reply_of(schedule, ref);
    schedule->taken = ref;
    schedule->taken_task = task_at(schedule->pool, ref);
    schedule->level = 0;
    schedule_remove(schedule, ref, schedule->taken_task);
    // It ends a run of timers, so that it may still clear or refresh the next.
    schedule->group_delay = -1;
    schedule->chosen = 0;
    arrivals_decide(schedule, reply->name);
    note_reply(schedule, kind, ref);
    begin_task(schedule, reply->name, reply_number(schedule, ref));
    maybe_drop(races, &reply->rank);
    return true;
}

// The last deadline of a timer that is no interval.
static Time last_deadline(const Schedule *schedule) {
    Time last = 0;
    for (uint32_t i = 0; i < schedule->timers.count; i++) {
        const Task *list = task_at(schedule->pool, schedule->timers.heap[i].list);
        const Task *timer = task_at(schedule->pool, list->prev);
        if (timer->kind != TASK_INTERVAL && timer->deadline > last) last = timer->deadline;
    }
    return last;
}

// However fast a heartbeat is, a late reply gets to outlast the time-outs that are pending, and
// those of a few more tries.
static bool is_patient(Schedule *schedule) {
    Races *races = races_of(schedule);
    Replies *replies = &races->replies;
    if (replies->overtaken >= MOST_PATIENT || !list_first(schedule->pool, replies->late))
        return false;
    Time next = replies_next_deadline(schedule);
    if (next > replies->patience && replies->renewals++ < MOST_RENEWALS)
        replies->patience = last_deadline(schedule);
    return next <= replies->patience && races_use_version(races, 3);
}

bool replies_take(Schedule *schedule) {
    Races *races = races_of(schedule);
    Replies *replies = &races->replies;
    if (!replies->count) return false;
    if (replies->overtaken >= MOST_OVERTAKING && !is_patient(schedule)) {
        TaskRef late = list_first(schedule->pool, replies->late);
        races->choices.cuts |= CUT_OVERTAKING;
        if (late) return take(schedule, late, STEP_REPLY);
        replies->is_forced = true;
    }
    for (;;) {
        Offer offer;
        make_offer(schedule, &offer);
        races->effort += offer.count / OFFERS_PER_EFFORT;
        int outcome = replies->is_forced ? 0 : decide(schedule, &offer);
        replies->is_asked = true;
        if (outcome == 0) return offer.head && take(schedule, offer.head, STEP_REPLY);
        if (outcome >= first_pull(&offer))
            return take(schedule, offer.pulls[outcome - first_pull(&offer)], STEP_PULL);
        note_reply(schedule, STEP_HOLD, offer.head);
        move_last(schedule, offer.head, replies->late);
    }
}

void replies_note_taken(Schedule *schedule) {
    Races *races = races_of(schedule);
    Replies *replies = &races->replies;
    Choices *choices = &races->choices;
    const Task *task = schedule->taken_task;
    if (task->kind == TASK_POLL && task->source > 0) choices->cuts |= CUT_IO;
    if (replies->open_point >= 0)
        choices->worth[replies->open_point] = choices->outcomes[replies->open_point];
    RunStep step = step_now(schedule);
    step.kind = STEP_TASK;
    step.detail = task->kind;
    step.origin = task->has_extra ? task_extra(schedule->pool, schedule->taken)->origin : 0;
    step.name = name_from(step.origin, replies->runs_of[step.origin % ORIGIN_BUCKETS]++);
    step.value = replies->rivals++;
    choices_note(choices, step);
    begin_task(schedule, step.name, -1);
    if (choices->style == STYLE_SHUFFLE) replies->rival_rank = choices_draw(choices, RANDOM_RANKS);
    maybe_drop(races, &replies->rival_rank);
}

static void release(Schedule *schedule, TaskRef ref) {
    schedule_remove(schedule, ref, task_at(schedule->pool, ref));
    schedule_enqueue(schedule, ref, task_at(schedule->pool, ref), TASK_POLL,
                     schedule->queues[TASK_POLL]);
}

void replies_before_wait(Schedule *schedule) {
    Replies *replies = &races_of(schedule)->replies;
    TaskRef late = list_first(schedule->pool, replies->late);
    if (!late || schedule->clock.kind == HOST_CLOCK || schedule->phase != PHASE_WAIT ||
        schedule_is_ready(schedule) ||
        (replies_next_deadline(schedule) != NEVER && !outside_count_busy(schedule)))
        return;
    release(schedule, late);
    replies->is_forced = true;
}

void replies_release_all(Schedule *schedule) {
    for (TaskRef late; (late = list_first(schedule->pool, races_of(schedule)->replies.late));)
        release(schedule, late);
}
