// The timer store and the table of ids, against a model that searches a plain array.
#include "check.h"
#include "faults.h"

#define MOST_TIMERS 20000

typedef struct Entry {
    TaskRef ref;
    int64_t id, delay;
    Time deadline;
    uint64_t serial;
} Entry;

static struct Model {
    Heap heap;
    TaskPool pool;
    Timers timers;
    Ids ids;
    Entry entries[MOST_TIMERS];
    size_t count;
    uint64_t random, serial;
    int64_t last_id, spent_id;
    Time now;
} model;

static uint64_t below(uint64_t bound) {
    model.random = model.random * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (model.random >> 24) % bound;
}

static void no_values(void *user, void *values) { (void)user, (void)values; }

static void begin(uint64_t seed) {
    model = (struct Model){.random = seed};
    model.pool = (TaskPool){.memory = {heap_resize, &model.heap}, .drop_values = no_values};
    model.timers.pool = &model.pool;
}

static void end(void) {
    timers_destroy(&model.timers);
    ids_destroy(&model.ids, &model.pool);
    tasks_destroy(&model.pool);
    CHECK_EQUAL(model.heap.bytes, 0);
}

static void add(int64_t delay) {
    TaskPool *pool = &model.pool;
    if (pool->room < 2 && !tasks_add_page(pool, NULL)) return;
    if (!timers_reserve(&model.timers) || !ids_reserve(&model.ids, pool)) return;
    TaskRef ref = tasks_new(pool, TASK_TIMEOUT);
    Time deadline = delay == DELAY_NEVER ? NEVER : model.now + delay * MILLISECOND;
    task_at(pool, ref)->deadline = deadline;
    timers_add(&model.timers, ref, task_at(pool, ref), delay);
    int64_t id = ids_add(&model.ids, ref);
    task_at(pool, ref)->id = (uint64_t)id;
    CHECK(id > model.last_id);
    model.last_id = id;
    model.entries[model.count++] = (Entry){ref, id, delay, deadline, model.serial++};
}

static void drop(Entry *entry) {
    CHECK_EQUAL(ids_find(&model.ids, &model.pool, entry->id), entry->ref);
    timers_remove(&model.timers, task_at(&model.pool, entry->ref));
    ids_remove(&model.ids, &model.pool, task_at(&model.pool, entry->ref));
    tasks_free(&model.pool, entry->ref);
    CHECK(!ids_find(&model.ids, &model.pool, entry->id));
    CHECK(!ids_find(&model.ids, &model.pool, model.spent_id));
    if (below(100) == 0) model.spent_id = entry->id;
    *entry = model.entries[--model.count];
}

// Timers fire by deadline, and those that tie, in the order in which they were armed.
static void fire_earliest(void) {
    Entry *first = NULL;
    for (Entry *entry = model.entries; entry < model.entries + model.count; entry++)
        if (!first || entry->deadline < first->deadline ||
            (entry->deadline == first->deadline && entry->serial < first->serial))
            first = entry;
    const TimerGroup *group = timers_earliest(&model.timers, -1);
    if (!CHECK(!group == !first) || !first) return;
    CHECK_EQUAL(list_first(&model.pool, group->list), first->ref);
    CHECK_EQUAL(timers_group(&model.timers, first->delay), group->list);
    if (first->deadline != NEVER && first->deadline > model.now) model.now = first->deadline;
    drop(first);
}

static void look_ahead(void) {
    Time after = model.now + (Time)below(5) * MILLISECOND, limit = after + 9 * MILLISECOND;
    Time due = NEVER;
    for (const Entry *entry = model.entries; entry < model.entries + model.count; entry++)
        if (entry->deadline > after && entry->deadline <= limit)
            due = time_min(due, entry->deadline);
    CHECK_EQUAL(timers_due_after(&model.timers, 0, after, limit), due);
}

// Moves at random toward `goal` timers, which have `delays` different delays.
static void wander(size_t goal, uint64_t delays, int steps) {
    for (int i = 0; i < steps && !tally.faults; i++) {
        uint64_t choice = below(model.count > 1000 ? 1000 : 16);
        if (choice == 0)
            model.now += (Time)below(4) * MILLISECOND;
        else if (choice == 1)
            look_ahead();
        else if (choice == 2)
            model.heap.refusals = (long)below(2); // growing and shrinking may both fail
        else if (choice < 6)
            fire_earliest();
        else if (below(8) < (model.count < goal ? 7 : 1) && model.count < MOST_TIMERS)
            add(below(50) ? (int64_t)below(delays) : DELAY_NEVER);
        else if (model.count)
            drop(&model.entries[below(model.count)]);
    }
}

static void small_stores_agree_with_the_model(void) {
    for (uint64_t seed = 1; seed <= 200 && !tally.faults; seed++) {
        begin(seed);
        wander(1 + seed % 100, 1 + seed % 7 * seed, 2000);
        end();
        if (tally.faults) printf("  with the seed %d\n", (int)seed);
    }
}

static void a_burst_agrees_and_gives_its_memory_back(void) {
    begin(1);
    for (int burst = 0; burst < 2; burst++) {
        wander(MOST_TIMERS, 1000000, 2 * MOST_TIMERS);
        CHECK(model.count > MOST_TIMERS * 9 / 10);
        size_t peak = model.heap.bytes;
        wander(0, 1000000, 2 * MOST_TIMERS);
        check(HERE, model.heap.bytes < peak / 3, "%zu bytes of %zu, for %zu timers",
              model.heap.bytes, peak, model.count);
    }
    end();
}

int main(void) {
    RUN(small_stores_agree_with_the_model);
    RUN(a_burst_agrees_and_gives_its_memory_back);
    return report();
}
