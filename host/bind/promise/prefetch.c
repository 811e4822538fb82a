#include "bind/promise/prefetch.h"

#include "bind/promise/async.h"

#define BATCH 32
#define MOST_UPVALUES 4
#define CACHE_LINE 64
// About what Lua's own records take.
#define SMALL_OBJECT 40
#define THREAD_LINES 4

typedef struct Place {
    lua_State *store;
    int slot;
} Place;

static void fetch_object(const char *object) {
    PREFETCH(object);
    PREFETCH(object + SMALL_OBJECT - 1);
}

static void fetch_callbacks(const Place *places, int count) {
    const void *objects[BATCH], *upvalue;
    for (int i = 0; i < count; i++)
        fetch_object(objects[i] = lua_topointer(places[i].store, places[i].slot));
    for (int i = 0; i < count; i++) {
        Place at = places[i];
        if ((i && objects[i] == objects[i - 1]) || !lua_isfunction(at.store, at.slot)) continue;
        for (int n = 1; n <= MOST_UPVALUES && (upvalue = lua_upvalueid(at.store, at.slot, n)); n++)
            fetch_object(upvalue);
    }
}

// Their scopes, and of each async function its coroutine, its calls and its stack.
static void fetch_waiters(Promise **waiters, int count) {
    lua_State *threads[BATCH];
    lua_Debug calls[BATCH];
    for (int i = 0; i < count; i++) {
        if (waiters[i]->scoped) fetch_object((char *)waiters[i]->extras->scope);
        for (size_t line = 0; line < THREAD_LINES && waiters[i]->role == ROLE_ASYNC; line++)
            PREFETCH((char *)role_extra(waiters[i])->thread + line * CACHE_LINE);
    }
    int found = 0;
    for (int i = 0; i < count; i++)
        if ((threads[found] = async_thread(waiters[i])) &&
            lua_getstack(threads[found], 1, &calls[found]))
            found++;
    for (int i = 0; i < found; i++)
        if (lua_getlocal(threads[i], &calls[i], 1)) lua_pop(threads[i], 1);
}

static void fetch_promises(const Place *places, int count) {
    Promise *promises[BATCH], *waiters[BATCH];
    int found = 0;
    for (int i = 0; i < count; i++)
        PREFETCH(promises[i] = lua_touserdata(places[i].store, places[i].slot));
    for (int i = 0; i < count; i++) {
        if (promises[i]->state != PENDING || promises[i]->arity != ARITY_ONE) continue;
        lua_getiuservalue(places[i].store, places[i].slot, SLOT_WAITERS);
        waiters[found] = lua_touserdata(places[i].store, -1);
        PREFETCH(waiters[found++]->extras);
        lua_pop(places[i].store, 1);
    }
    fetch_waiters(waiters, found);
}

void prefetch_waiters(lua_State *L, lua_Integer first, lua_Integer last) {
    while (first <= last) {
        Promise *waiters[BATCH];
        int count = 0;
        for (; count < BATCH && first <= last; lua_pop(L, 1)) {
            lua_rawgeti(L, -1, first++);
            waiters[count++] = lua_touserdata(L, -1);
        }
        fetch_waiters(waiters, count);
    }
}

// Returns the task after the batch.
static TaskRef fetch_batch(const Runtime *rt, TaskRef ref) {
    Place callbacks[BATCH], promises[BATCH];
    int callback_count = 0, promise_count = 0;
    for (Task *task; callback_count + promise_count < BATCH; ref = task->next) {
        task = task_of(rt, ref);
        if (task->state != TASK_ARMED) break;
        task->fetched = true;
        if (task->has_extra) PREFETCH(task_extra(&rt->tasks, ref));
        Place place = {task_store(rt, ref), task_slot(ref)};
        if (task->action == ACTION_RESOLVE && !task->packed)
            promises[promise_count++] = place;
        else
            callbacks[callback_count++] = place;
    }
    fetch_callbacks(callbacks, callback_count);
    fetch_promises(promises, promise_count);
    return ref;
}

TaskRef prefetch_timers(const Runtime *rt, const Task *taken, TaskRef ahead) {
    // The ahead walks the next batch's records meanwhile. Its task may be gone, and its page too;
    // so may the list of a timer that was the last in it.
    if (!task_page(&rt->tasks, taken->next)) return 0;
    const Task *next = task_of(rt, taken->next);
    if (next->state != TASK_ARMED) return 0;
    if (!next->fetched)
        ahead = fetch_batch(rt, taken->next);
    else if (task_page(&rt->tasks, ahead))
        ahead = task_of(rt, ahead)->next;
    if (task_page(&rt->tasks, ahead)) PREFETCH(task_of(rt, ahead));
    return ahead;
}
