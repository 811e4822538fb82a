// What the tests that inject faults share: an allocator that fails on demand, and an audit of the
// loop's own counts.
#ifndef SPEC_FAULTS_H
#define SPEC_FAULTS_H

#include "bind/work/work.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Heap {
    size_t bytes, limit; // in use, and the most that may be; a limit of 0 is none
    long grants;         // allocations that succeed before the next refusal
    long refusals;       // how many fail then; Lua tries twice, with a collection in between
    long refused;
    long until_collection; // allocations
    lua_State *L;
} Heap;

// Has allocation number `count` from now run a whole collection, and so the finalizers.
static inline void heap_collect_at(Heap *heap, lua_State *L, long count) {
    // One step is a whole cycle.
#if LUA_VERSION_NUM >= 505
    lua_gc(L, LUA_GCPARAM, LUA_GCPPAUSE, 1000);
    lua_gc(L, LUA_GCPARAM, LUA_GCPSTEPMUL, 0);
#else
    lua_gc(L, LUA_GCINC, 1000, 1000, 20);
#endif
    heap->L = L;
    heap->until_collection = count;
}

static inline bool heap_refuses(Heap *heap) {
    if (!heap->refusals || heap->grants-- > 0) return false;
    heap->refusals--;
    heap->refused++;
    return true;
}

// A lua_Alloc. Lua 5.4 allows it to fail even when a block shrinks.
static inline void *heap_resize(void *user, void *block, size_t old_size, size_t size) {
    Heap *heap = user;
    size_t others = heap->bytes - (block ? old_size : 0);
    // This only clears the collector's credit, so that it takes its next chance.
    if (size && --heap->until_collection == 0) lua_gc(heap->L, LUA_GCRESTART);
    if (size == 0) {
        free(block);
        block = NULL;
    } else if (heap->limit && size > heap->limit - others) {
        heap->refused++;
        return NULL;
    } else if (heap_refuses(heap) || !(block = realloc(block, size))) {
        return NULL;
    }
    heap->bytes = others + size;
    return block;
}

// How many jobs and tasks hold a scope.
static inline size_t count_refs(Runtime *rt, const Scope *scope) {
    size_t count = 0;
    for (TaskRef ref = 0; (ref = tasks_after(&rt->tasks, ref));)
        count += task_scope(rt, ref) == scope;
    count += (scope->entry.link != NULL) + scope->is_ending;
    for (int queue = 0; queue < RING_KINDS; queue++) {
        const Ring *ring = &scope->loop->schedule.rings[queue];
        for (uint64_t number = ring->taken; number != ring->added; number++)
            count += ring_at(ring, number)->owner == scope;
    }
    return count;
}

// Counts everything again, between two calls of the host. Returns what is wrong, or NULL.
static inline const char *audit(Runtime *rt) {
    if (rt->host.entries || rt->activation || rt->host.calls) return "a call has not ended";
    if (rt->scope != &rt->base.root) return "a scope is still current";
    if (rt->watchdog.abort) return "an abort has not ended";
    if (rt->base.raises) return "loophost.run has not ended";
    if (lua_gettop(rt->shelf) != SHELF_SLOTS + rt->tracebacks_in_flight)
        return "the shelf is untidy";

    size_t holds = 0, ids = 0;
    Schedule counted = {0};
    for (TaskRef ref = 0; (ref = tasks_after(&rt->tasks, ref));) {
        const Task *task = task_of(rt, ref);
        Scope *owner = task_scope(rt, ref);
        if (task->running) return "a task is still running";
        if (task->id && task_find(rt, (lh_id)task->id) != ref) return "an id leads elsewhere";
        if (task->state == TASK_FROZEN && !scope_paused_by(owner))
            return "work is set aside, and nothing is paused";
        if (task->kind == TASK_SCOPE) {
            const Scope *scope = lua_touserdata(task_store(rt, ref), task_slot(ref));
            bool is_open_loop = scope == &scope->loop->root && scope->loop->schedule.batch;
            if (scope->refs != count_refs(rt, scope) + is_open_loop)
                return "a scope's holds are miscounted";
        }
        holds += task->kind == TASK_HOLD;
        ids += task->id != 0;
        if (owner->loop == &rt->base) schedule_count(&counted, task, 1);
    }
    if (holds != rt->host.hold_count || ids != rt->ids.count) return "holds or ids are miscounted";
    if (counted.alive != rt->base.schedule.alive || counted.awaited != rt->base.schedule.awaited)
        return "what keeps the loop alive is miscounted";
    return NULL;
}

#endif
