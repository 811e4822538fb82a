// Timers of one delay lie scattered among those of other delays, and so does what they will run.
// With many pending, each would wait for memory several times in a row. Reading ahead for a few at
// once, one level at a time, lets the processor wait for them together.
#include "bind/drive.h"
#include "bind/work.h"

#define BATCH 16
#define MOST_UPVALUES 4

static void fetch_upvalues(lua_State *store, int slot) {
    if (!lua_isfunction(store, slot) || lua_iscfunction(store, slot)) return;
    const void *upvalue;
    for (int i = 1; i <= MOST_UPVALUES && (upvalue = lua_upvalueid(store, slot, i)); i++)
        __builtin_prefetch(upvalue);
}

// Returns the task after the batch.
static TaskRef fetch_batch(const Runtime *rt, TaskRef ref) {
    TaskRef refs[BATCH];
    int count = 0;
    for (; count < BATCH && task_of(rt, ref)->kind != TASK_LIST; ref = task_of(rt, ref)->next)
        refs[count++] = ref;
    for (int i = 0; i < count; i++)
        __builtin_prefetch(lua_topointer(task_store(rt, refs[i]), task_slot(refs[i])));
    for (int i = 0; i < count; i++) fetch_upvalues(task_store(rt, refs[i]), task_slot(refs[i]));
    return ref;
}

void prefetch_timers(const Runtime *rt, Drive *drive, TaskRef next) {
    // The scout walks the next batch's records meanwhile. Its task may be gone, and its page too.
    if (drive->timers_run++ % BATCH == 0)
        drive->scout = fetch_batch(rt, next);
    else if (task_page(&rt->tasks, drive->scout))
        drive->scout = task_of(rt, drive->scout)->next;
    if (task_page(&rt->tasks, drive->scout)) __builtin_prefetch(task_of(rt, drive->scout));
}
