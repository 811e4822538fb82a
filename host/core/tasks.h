// The pool of tasks: everything that can be cleared or must be found again. Tasks live in pages, so
// that they never move and a burst's memory goes back, and link to each other by 32-bit references.
#ifndef CORE_TASKS_H
#define CORE_TASKS_H

#include "core/clock.h"
#include "core/memory.h"

typedef uint32_t TaskRef; // 0 is no task

typedef enum TaskKind {
    // One kind for each queue of a turn, in the turn's order.
    TASK_PENDING,
    TASK_POLL,
    TASK_IMMEDIATE,
    TASK_CLOSE,
    TASK_FRAME,
    TASK_TIMEOUT,
    TASK_INTERVAL,
    TASK_HOLD, // something outside, which is never queued
    // The scheduler never sees the kinds below.
    TASK_MICROJOB, // a job of a paused scope
    TASK_MEMBER,   // a promise that must hear of its scope's cancellation
    TASK_SCOPE,    // keeps a scope alive while it has work
    TASK_LIST,     // the head of a circular list
    TASK_FREE
} TaskKind;

#define TASK_QUEUES TASK_TIMEOUT

typedef enum TaskState {
    TASK_LOOSE,   // in no list
    TASK_QUEUED,  // in a queue of the turn
    TASK_ARMED,   // in the timer store
    TASK_FROZEN,  // a timer of a paused scope; its deadline is the time that it has left
    TASK_PARKED,  // in the list of a paused scope
    TASK_CLOCKED, // a timer in the store of a scope that has a clock of its own
    TASK_CLEARED, // while it ran; whoever runs it frees it
} TaskState;

#define DELAY_BITS 48
#define DELAY_NEVER (((int64_t)1 << DELAY_BITS) - 1)

static inline bool is_timer_kind(TaskKind kind) {
    return kind == TASK_TIMEOUT || kind == TASK_INTERVAL;
}

// Whole milliseconds; negative and NaN are 0.
static inline int64_t delay_from_ms(double ms) {
    return ms >= (double)DELAY_NEVER ? DELAY_NEVER : ms > 0 ? (int64_t)ms : 0;
}

typedef struct Task {
    TaskRef prev, next;
    union {
        Time deadline;
        void *data;       // of a hold; or the scope in whose list it is parked
        int64_t source;   // of a result from outside: those of one source cannot race. 0 is unknown
        int64_t blockers; // of a member: how many others must end before a stop ends it
        struct {          // of a list of timers
            uint32_t heap_position;
            TaskRef next_in_bucket;
        };
    };
    uint64_t delay : DELAY_BITS; // in milliseconds, as asked for
    uint64_t kind : 4;
    uint64_t state : 3;
    uint64_t level : 3; // of timer nesting; or the ring of a parked microjob
    uint64_t keeps_alive : 1;
    uint64_t odd_turn : 1; // of the turn in which it was armed
    uint64_t has_extra : 1;
    uint64_t running : 1;
    uint64_t is_due : 1;  // it is in the queue of the stops, through `next`
    uint64_t packed : 1;  // this, `paired` and `action` tell the binding how to run it
    uint64_t id : 53;     // 0 if it has none
    uint64_t strikes : 2; // how often in a row the watchdog has stopped an interval
    uint64_t paired : 1;
    uint64_t action : 6;
    uint64_t after_cleared : 1; // in a browser, a cleared task that was due still stands before it
    uint64_t joined : 1;        // to the task before it: in a browser, the two are one
} Task;

// What few tasks need, kept apart so that the rest stay at 32 bytes.
typedef struct TaskExtra {
    void *owner;
    TaskRef prev, next; // among the owner's tasks
    uint32_t origin : 24;
    uint32_t list : 3;    // which of the owner's lists it is in
    uint32_t is_idle : 1; // its owner's group does not wait for it
    uint32_t serial;      // counts up as tasks are scheduled; names it in a trace
} TaskExtra;

#ifndef PAGE_TASKS
#define PAGE_TASKS 512
#endif

typedef struct TaskPage {
    void *values; // the binding's storage for this page
    TaskExtra *extras;
    struct TaskPage *prev, *next; // among the pages that have room
    TaskRef first, free;
    uint32_t used;
    bool has_pairs; // that storage has a second place for each task
    Task tasks[PAGE_TASKS];
} TaskPage;

typedef struct TaskPool {
    Memory memory;
    TaskPage **pages; // pages[0] stays NULL
    uint32_t page_capacity;
    uint32_t first_gap; // no page is missing below this one
    uint32_t empty_pages;
    TaskPage *open;
    size_t room; // how many tasks can be made without a new page
    void (*drop_values)(void *user, void *values);
    void *user;
} TaskPool;

void tasks_destroy(TaskPool *pool);

// False if memory ran out.
bool tasks_add_page(TaskPool *pool, void *values);

// Gives the page of `ref` its extras. False if memory ran out.
bool tasks_add_extras(TaskPool *pool, TaskRef ref);

// The task after `ref` that is in use, or 0. Start with 0.
TaskRef tasks_after(const TaskPool *pool, TaskRef ref);

void tasks_page_filled(TaskPool *pool, TaskPage *page);
void tasks_page_opened(TaskPool *pool, TaskPage *page);
void tasks_page_emptied(TaskPool *pool, TaskPage *page);

static inline TaskPage *task_page(const TaskPool *pool, TaskRef ref) {
    return pool->pages[ref / PAGE_TASKS];
}

static inline Task *task_at(const TaskPool *pool, TaskRef ref) {
    return &task_page(pool, ref)->tasks[ref % PAGE_TASKS];
}

static inline TaskExtra *task_extra(const TaskPool *pool, TaskRef ref) {
    REQUIRE(task_page(pool, ref)->extras);
    return &task_page(pool, ref)->extras[ref % PAGE_TASKS];
}

// The pool must have room. The caller fills in the whole record.
ALWAYS_INLINE Task *tasks_take(TaskPool *pool, TaskRef *ref) {
    REQUIRE(pool->room);
    TaskPage *page = pool->open;
    *ref = page->free;
    Task *task = &page->tasks[*ref % PAGE_TASKS];
    page->free = task->next;
    pool->room--;
    if (UNLIKELY(page->used++ == 0)) pool->empty_pages--;
    if (UNLIKELY(!page->free)) tasks_page_filled(pool, page);
    return task;
}

// As tasks_take, for a task that is a list of its own.
static inline TaskRef tasks_new(TaskPool *pool, TaskKind kind) {
    TaskRef ref;
    Task *task = tasks_take(pool, &ref);
    *task = (Task){.prev = ref, .next = ref, .kind = kind};
    return ref;
}

ALWAYS_INLINE void tasks_free(TaskPool *pool, TaskRef ref) {
    REQUIRE(task_at(pool, ref)->kind != TASK_FREE);
    TaskPage *page = task_page(pool, ref);
    if (UNLIKELY(!page->free)) tasks_page_opened(pool, page);
    page->tasks[ref % PAGE_TASKS] = (Task){.next = page->free, .kind = TASK_FREE};
    page->free = ref;
    pool->room++;
    if (UNLIKELY(--page->used == 0)) tasks_page_emptied(pool, page);
}

// The first task of a list, or 0.
static inline TaskRef list_first(const TaskPool *pool, TaskRef list) {
    TaskRef first = task_at(pool, list)->next;
    return first == list ? 0 : first;
}

// Before the head of a list is at its end. Finding a task takes two reads that depend on each
// other, so the hot paths pass it beside its reference.
ALWAYS_INLINE void list_insert(const TaskPool *pool, TaskRef before, TaskRef ref, Task *task) {
    Task *next = task_at(pool, before);
    TaskRef prev = next->prev;
    task_at(pool, prev)->next = ref;
    next->prev = ref;
    task->prev = prev;
    task->next = before;
}

ALWAYS_INLINE void list_remove(const TaskPool *pool, const Task *task) {
    TaskRef prev = task->prev, next = task->next;
    task_at(pool, prev)->next = next;
    task_at(pool, next)->prev = prev;
}

#endif
